// Each upstream's health, and what the gateway has learnt of it.

import { byId, el, update } from "../dom.js";
import { moment, t } from "../i18n.js";

/** @param {Upstream[]} upstreams */
export function drawUpstreams(upstreams) {
  update(byId("upstreams"), upstreams.map(item));
}

/** @param {Upstream} upstream */
function item({ name, url, dialect, status, error, errorAtMs, errorSource, resting, models, quirks, learnt, facts }) {
  const summary = [dialect, t("count.models", { count: models }), ...(resting ? [t("upstream.resting")] : [])];
  const lessons = learnt.map((lesson) => `${lesson.model}: ${spaced(lesson.quirks)}`);
  const known = [...(quirks ? [spaced(quirks)] : []), ...lessons];
  // A server that lists its models may well have recovered, but only its next turn can show that.
  const state = errorSource === "turn" ? "turnFailed" : status;
  return el("li", {},
    el("strong", {}, name),
    el("span.name", {}, url),
    el(`span.badge.${state}`, {}, t(`upstream.${state}`)),
    el("p.error", {}, error ? `${moment(errorAtMs)} · ${error}` : ""),
    el("p.muted", {}, `${summary.join(" · ")} · ${t("upstream.learnt", { what: known.join("; ") || t("upstream.nothing") })}`),
    ...facts.map((entry) => el("p.muted", {}, `${entry.model}: ${entry.facts.map(describe).join(" · ")}`)));
}

/** @param {Fact} fact */
function describe({ name, value, source }) {
  const shown = typeof value === "number" ? String(value) : t(value ? "fact.yes" : "fact.no");
  const from = source === "setting" || source === "learnt" || source === "list" ? t(`source.${source}`) : source;
  return t("fact.line", { name: t(`fact.${name}`), value: shown, source: from });
}

/** @param {string} names */
const spaced = (names) => names.replaceAll(",", ", ");
