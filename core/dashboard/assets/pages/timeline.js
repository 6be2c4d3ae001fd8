// One run's entries, fetched as they are added.

import { ApiError, getRecording, getRun } from "../api.js";
import { byId, el, fill, setText } from "../dom.js";
import { date, describe, language, t } from "../i18n.js";
import { entryView } from "./entry.js";
import { outcomeBadge } from "./run-list.js";

/** @type {RunName & { progress?: RunProgress | null, entries: Entry[] }} */
let run = { id: "", owner: "", entries: [] };
/** @type {{ entries: Entry[], language: string, count: number }} */
let drawn = { entries: [], language, count: 0 };

/** @param {RunName} name */
export function selectRun({ id, owner }) {
  if (run.id !== id || run.owner !== owner) run = { id, owner, entries: [] };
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
    loading.entries.push(...progress.entries.filter(({ seq }) => seq > seen));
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
  drawRecordings();
  if (drawn.entries !== entries || drawn.language !== language) {
    list.replaceChildren();
    setText(byId("recording-error"), "");
    [drawn, isFollowing] = [{ entries, language, count: 0 }, true];
  }
  if (drawn.count === 0 && entries[0]?.seq > 1) list.append(el("li.turn", {}, t("runs.trimmed", { count: entries[0].seq - 1 })));
  for (; drawn.count < entries.length; drawn.count++) {
    const [entry, before] = [entries[drawn.count], entries[drawn.count - 1]];
    const isNewDay = !before || date(entry.at_ms) !== date(before.at_ms);
    if (isNewDay || entry.turn !== before.turn) list.append(el("li.turn", {}, `${turnName(entry.turn)} · ${date(entry.at_ms)}`));
    list.append(entryView(entry));
  }
  if (isFollowing) list.scrollTop = list.scrollHeight;
}

/**
 * Counted from the run's last turn, since the entries of its first may be gone.
 * @param {string | undefined} turn
 */
function turnName(turn) {
  const turns = [...new Set(run.entries.map((entry) => entry.turn))];
  return t("runs.turn", { number: Math.max(run.progress?.turns ?? 0, turns.length) - turns.length + turns.indexOf(turn) + 1 });
}

function drawRecordings() {
  const turns = run.progress?.recordings ?? [];
  byId("recordings").hidden = turns.length === 0;
  fill(byId("downloads"), turns, () => turns.map((turn) => el("button", { onclick: () => download(turn) }, turnName(turn))));
}

/** @param {string} turn */
async function download(turn) {
  setText(byId("recording-error"), "");
  try {
    const href = URL.createObjectURL(new Blob([JSON.stringify(await getRecording(turn), null, 2)]));
    el("a", { href, download: `toolgate-${turn}.json` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    setText(byId("recording-error"), describe(error));
  }
}
