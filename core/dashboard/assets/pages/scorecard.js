// How each model has done. Each figure leads to the runs behind it.

import { byId, el, keyed, update } from "../dom.js";
import { number, t } from "../i18n.js";
import { address } from "./run-list.js";

const MARKS = ["turns", "delivered", "first_time", "recovered", "repaired", "retries", "correct", "constrain", "by_prompt", "cut",
  "escalated", "failed", "handed_over"];
/** These have a column only once a model has needed them. */
const RARE_MARKS = new Set(["correct", "constrain", "by_prompt", "escalated"]);

/** @param {Score[]} scores */
export function drawScorecard(scores) {
  byId("scorecard").hidden = scores.length === 0;
  const shown = MARKS.filter((mark) => !RARE_MARKS.has(mark) || scores.some(({ marks }) => marks[mark]));
  const columns = ["model", ...shown, "firstToken", "tokens"];
  update(byId("scores"), [
    el("thead", {}, el("tr", {}, ...columns.map((name) => keyed(name, el("th", { scope: "col" }, t(`score.${name}`)))))),
    el("tbody", {}, ...scores.map((score) => keyed(score.model, row(score, shown)))),
  ]);
}

/**
 * @param {Score} score
 * @param {string[]} shown
 */
function row({ model, marks, firstTokenMs, inputTokens, outputTokens }, shown) {
  /** @type {(mark: string, text: string) => HTMLElement} */
  const cell = (mark, text) =>
    el(`td.${mark}`, {}, marks[mark] ? el("a", { href: address({ mark: `${mark}:${model}` }) }, text) : text);
  return el("tr", {},
    el("th.name", { scope: "row", title: model }, model),
    ...shown.map((mark) => keyed(mark, cell(mark, number(marks[mark])))),
    cell("turns", firstTokenMs === null ? "–" : t("score.seconds", { time: Math.round(firstTokenMs / 10) / 100 })),
    cell("turns", `${number(inputTokens)} + ${number(outputTokens)}`));
}
