// Each upstream's health, and what the gateway has learnt of it.

import { byId, el, update } from "../dom.js";
import { t } from "../i18n.js";

/** @param {Upstream[]} upstreams */
export function drawUpstreams(upstreams) {
  update(byId("upstreams"), upstreams.map(item));
}

/** @param {Upstream} upstream */
function item({ name, url, dialect, status, error, resting, models, quirks, learnt }) {
  const facts = [dialect, t("count.models", { count: models }), ...(resting ? [t("upstream.resting")] : [])];
  const lessons = learnt.map((lesson) => `${lesson.model}: ${spaced(lesson.quirks)}`);
  const known = [...(quirks ? [spaced(quirks)] : []), ...lessons];
  return el("li", {},
    el("strong", {}, name),
    el("span.name", {}, url),
    el(`span.badge.${status}`, {}, t(`upstream.${status}`)),
    el("p.error", {}, error ?? ""),
    el("p.muted", {}, `${facts.join(" · ")} · ${t("upstream.learnt", { what: known.join("; ") || t("upstream.nothing") })}`));
}

/** @param {string} names */
const spaced = (names) => names.replaceAll(",", ", ");
