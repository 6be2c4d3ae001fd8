// One run's entries, fetched as they are added.

import { ApiError, getRun } from "../api.js";
import { byId, el, fill, icon, setText } from "../dom.js";
import { clock, language, t } from "../i18n.js";

/** @type {RunName & { state: string | null, entries: Entry[] }} */
let run;
/** @type {{ entries: Entry[], language: string } | undefined} */
let drawnFor;

/** @param {RunName} name */
export async function loadTimeline({ id, owner }) {
  if (run?.id !== id || run.owner !== owner) run = { id, owner, state: null, entries: [] };
  // Another run may be selected while this request is under way.
  const loading = run;
  try {
    const { state, entries } = await getRun(loading, loading.entries.at(-1)?.seq);
    const seen = loading.entries.at(-1)?.seq ?? -1;
    loading.entries.push(...entries.filter(({ seq }) => seq > seen));
    loading.state = state;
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
    el("p", {}, text),
    el("time", {}, clock(at_ms)));
  item.dataset.kind = kind;
  return item;
}
