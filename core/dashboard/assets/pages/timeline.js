// One run's entries, fetched as they are added.

import { ApiError, getRun } from "../api.js";
import { byId, el, fill, setText } from "../dom.js";
import { date, language, t } from "../i18n.js";
import { entryView } from "./entry.js";
import { drawFailures } from "./failures.js";
import { outcomeBadge } from "./run-list.js";

/** @type {RunName & { progress?: RunProgress | null, entries: Entry[] }} */
let run = { id: "", owner: "", entries: [] };
/** @type {{ entries: Entry[], language: string, count: number }} */
let drawn = { entries: [], language, count: 0 };
/** The turn to jump to, once the run has been fetched. */
let wantedTurn = "";

/**
 * @param {RunName} name
 * @param {string} turn
 */
export function selectRun({ id, owner }, turn) {
  if (run.id !== id || run.owner !== owner) run = { id, owner, entries: [] };
  wantedTurn = turn;
}

export async function loadTimeline() {
  // Another run may be selected while this request is under way.
  const loading = run;
  if (!loading.id) return;
  try {
    const progress = await getRun(loading, loading.entries.at(-1)?.seq);
    // After a restart an agent goes on under the same id, but the entries count from one again.
    if (loading.entries.length > 0 && progress.started_ms !== loading.progress?.started_ms) {
      loading.entries = [];
      return;
    }
    const seen = loading.entries.at(-1)?.seq ?? -1;
    const added = progress.entries.filter(({ seq }) => seq > seen);
    // If entries were missed while the tab was hidden, the timeline starts again, so that it has no unmarked gap.
    if (!loading.progress || added[0]?.seq > seen + 1) loading.entries = added;
    else loading.entries.push(...added);
    loading.progress = progress;
  } catch (error) {
    if (!(error instanceof ApiError) || error.status !== 404) throw error;
    Object.assign(loading, { progress: null, entries: [] });
  }
}

export function drawTimeline() {
  const list = byId("timeline");
  const { id, progress, entries } = run;
  let isFollowing = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
  setText(byId("run-id"), id);
  fill(byId("run-state"), progress?.outcome, (outcome) => (outcome ? [outcomeBadge(outcome)] : []));
  byId("run-gone").hidden = progress !== null;
  setText(byId("writing"), progress?.writing ? t("runs.writing", progress.writing) : "");
  drawFailures(progress, jumpTo);
  if (drawn.entries !== entries || drawn.language !== language) {
    list.replaceChildren(...trimmedPart());
    [drawn, isFollowing] = [{ entries, language, count: 0 }, true];
  }
  for (; drawn.count < entries.length; drawn.count++) {
    const [entry, before] = [entries[drawn.count], entries[drawn.count - 1]];
    const isNewDay = !before || date(entry.at_ms) !== date(before.at_ms);
    if (isNewDay || entry.turn !== before.turn) list.append(heading(entry));
    list.append(entryView(entry));
  }
  if (isFollowing) list.scrollTop = list.scrollHeight;
  if (wantedTurn && jumpTo(wantedTurn)) wantedTurn = "";
}

/** What is left of the turns whose entries are no longer kept: the error of each that failed, and a note. */
function trimmedPart() {
  const { progress, entries } = run;
  const kept = new Set(entries.map(({ turn }) => turn));
  const failures = progress?.failures.filter(({ turn }) => !kept.has(turn)) ?? [];
  const items = failures.flatMap(({ turn, at_ms, error }) => [
    heading({ turn, at_ms }),
    entryView({ seq: 0, at_ms, kind: "error", text: error }),
  ]);
  if (entries[0]?.seq > 1) items.push(el("li.turn", {}, t("runs.trimmed", { count: entries[0].seq - 1 })));
  return items;
}

/** @param {{ turn?: string, at_ms: number }} entry */
function heading({ turn = "", at_ms }) {
  const item = el("li.turn", { tabIndex: -1 }, `${t("runs.turn", { number: turnNumber(turn) })} · ${date(at_ms)}`);
  item.dataset.turn = turn;
  return item;
}

/**
 * A failed turn knows its number. Any other is counted from the run's last turn, since the first may be gone.
 * @param {string} turn
 */
function turnNumber(turn) {
  const failure = run.progress?.failures.find((each) => each.turn === turn);
  if (failure) return failure.number;
  const turns = [...new Set(run.entries.map((entry) => entry.turn ?? ""))];
  return Math.max(run.progress?.turns ?? 0, turns.length) - turns.length + turns.indexOf(turn) + 1;
}

/**
 * Returns whether the timeline has that turn.
 * @param {string} turn
 */
function jumpTo(turn) {
  const list = byId("timeline");
  const item = [...list.querySelectorAll("li")].find(({ dataset }) => dataset.turn === turn);
  if (!item) return false;
  list.scrollTop += item.getBoundingClientRect().top - list.getBoundingClientRect().top;
  item.focus({ preventScroll: true });
  return true;
}
