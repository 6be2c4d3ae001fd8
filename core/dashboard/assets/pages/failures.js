// A run's failed turns, listed above its timeline. Each leads to its turn, and may have a recording to download.

import { ApiError, getRecording } from "../api.js";
import { byId, el, fill, setText } from "../dom.js";
import { describe, moment, t } from "../i18n.js";

/**
 * @param {RunProgress | null | undefined} run
 * @param {(turn: string) => void} jumpTo
 */
export function drawFailures(run, jumpTo) {
  const { failures = [], recordings = [], failed_turns: count = 0, error = "" } = run ?? {};
  byId("failures").hidden = count === 0;
  byId("recordings").hidden = recordings.length === 0;
  setText(byId("failure-count"), t("count.failedTurns", { count }));
  fill(byId("failure-list"), [failures, recordings, count], () => {
    setText(byId("recording-error"), "");
    const items = failures.toReversed().map((failure) => failureView(failure, recordings.includes(failure.turn), jumpTo));
    // A run that an earlier release stored has only its last error.
    if (failures.length === 0) items.push(el("li", {}, el("p.error", {}, error)));
    if (count > items.length) items.push(el("li", {}, el("p.muted", {}, t("runs.olderFailures", { count: count - items.length }))));
    return items;
  });
}

/** @type {(failure: Failure, hasRecording: boolean, jumpTo: (turn: string) => void) => HTMLElement} */
function failureView({ turn, number, at_ms, error }, hasRecording, jumpTo) {
  return el("li", {},
    el("button.jump", { onclick: () => jumpTo(turn) }, t("runs.turn", { number })),
    el("time.muted", {}, moment(at_ms)),
    hasRecording ? el("button.download", { title: t("runs.recordings"), onclick: () => download(turn) }, t("runs.download", { number })) : "",
    el("p.error", {}, error));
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
