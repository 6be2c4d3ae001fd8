// One run's entries, fetched as they are added.

import { ApiError, getRun } from "../api.js";
import { byId, el, fill, icon, setText } from "../dom.js";
import { clock, language, t } from "../i18n.js";

/** @type {RunName & { state: string | null, entries: Entry[], started_ms?: number }} */
let run;
/** @type {{ entries: Entry[], language: string } | undefined} */
let drawnFor;

/** @param {RunName} name */
export async function loadTimeline({ id, owner }) {
  if (run?.id !== id || run.owner !== owner) run = { id, owner, state: null, entries: [] };
  // Another run may be selected while this request is under way.
  const loading = run;
  try {
    const { state, entries, started_ms } = await getRun(loading, loading.entries.at(-1)?.seq);
    // After a restart an agent goes on under the same id, but the entries count from one again.
    if (loading.entries.length > 0 && started_ms !== loading.started_ms) {
      loading.entries = [];
      return;
    }
    const seen = loading.entries.at(-1)?.seq ?? -1;
    loading.entries.push(...entries.filter(({ seq }) => seq > seen));
    Object.assign(loading, { state, started_ms });
  } catch (error) {
    if (!(error instanceof ApiError) || error.status !== 404) throw error;
    Object.assign(loading, { state: null, entries: [] });
  }
}

export function drawTimeline() {
  const list = byId("timeline");
  setText(byId("run-id"), run.id);
  fill(byId("run-state"), run.state, (state) => (state ? [stateBadge(state)] : []));
  byId("run-gone").hidden = Boolean(run.state);
  if (drawnFor?.entries !== run.entries || drawnFor.language !== language) list.replaceChildren();
  drawnFor = { entries: run.entries, language };
  const following = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
  list.append(...run.entries.slice(list.children.length).map(entry));
  if (following) list.scrollTop = list.scrollHeight;
}

/** @param {string} state */
export function stateBadge(state) {
  const badge = el("span.badge", {}, t(`state.${state}`));
  badge.dataset.state = state;
  return badge;
}

/** @param {Entry} entry */
function entry({ at_ms, kind, text }) {
  const item = el("li", {},
    el("span.marker", {}, icon(kind)),
    el("strong", {}, t(`kind.${kind}`)),
    el("p", {}, kind === "cut" ? explainCut(text) : text),
    el("time", {}, clock(at_ms)));
  item.dataset.kind = kind;
  return item;
}

/** @param {string} reason The name that logs and metrics use too. */
function explainCut(reason) {
  const key = `cut.${reason}`;
  return t(key) === key ? reason : `${reason}: ${t(key)}`;
}
