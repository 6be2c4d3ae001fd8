// Says, where it is always in view, that what the page shows may be out of date.

import { byId, setText } from "./dom.js";
import { describe, moment, t } from "./i18n.js";

const INTERVAL_MS = 1000;
const PATIENCE_MS = 2500;

/** @type {import("./api.js").ApiError | null} */
let failure = null;
let isSilent = false;
/**
 * When each page last asked for data and got it. A page that is opened during an outage shows what it had then.
 * @type {Map<string, number>}
 */
const loadedAt = new Map();
let shownPage = "";

/**
 * Takes the outcome of a page's own request.
 * @param {string} page
 * @param {number} askedAt
 * @param {import("./api.js").ApiError | null} error
 */
export function noteLoad(page, askedAt, error) {
  failure = error?.needsKey ? null : error;
  if (!failure) isSilent = false;
  if (!error) loadedAt.set(page, askedAt);
  drawProblem();
}

/** @param {string} page The page on show, if that has changed. */
export function drawProblem(page = shownPage) {
  shownPage = page;
  const problem = isSilent ? t("problem.offline") : failure && describe(failure);
  const time = loadedAt.get(page);
  const age = time ? ` ${t("problem.stale", { time: moment(time) })}` : "";
  byId("problem").hidden = !problem;
  setText(byId("problem"), problem ? problem + age : "");
  document.body.classList.toggle("stale", Boolean(problem));
}

/**
 * A page's request may rightly take seconds, so a hung gateway is detected with a request that is always quick.
 * @param {() => void} onReturn
 */
export async function watch(onReturn) {
  if (!document.hidden) {
    const wasSilent = isSilent;
    const asked = fetch("health", { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
    const answers = await asked.then(({ ok }) => ok, () => false);
    // It stays marked until the page has new data.
    isSilent ||= !answers;
    drawProblem();
    if (wasSilent && answers) {
      await onReturn();
      isSilent = false;
      drawProblem();
    }
  }
  setTimeout(watch, INTERVAL_MS, onReturn);
}
