// How each model has done. Each figure leads to the runs behind it.

import { byId, el, keyed, update } from "../dom.js";
import { number, t } from "../i18n.js";
import { address } from "./run-list.js";

const MARKS = ["turns", "first_time", "repaired", "correct", "constrain", "by_prompt", "escalated", "handed_over", "failed"];

/** @param {Score[]} scores */
export function drawScorecard(scores) {
  byId("scorecard").hidden = scores.length === 0;
  const columns = ["model", ...MARKS, "firstToken", "tokens"];
  update(byId("scores"), [
    el("thead", {}, el("tr", {}, ...columns.map((name) => el("th", { scope: "col" }, t(`score.${name}`))))),
    el("tbody", {}, ...scores.map((score) => keyed(score.model, row(score)))),
  ]);
}

/** @param {Score} score */
function row({ model, marks, firstTokenMs, inputTokens, outputTokens }) {
  /** @type {(mark: string, text: string) => HTMLElement} */
  const cell = (mark, text) =>
    el(`td.${mark}`, {}, marks[mark] ? el("a", { href: address({ mark: `${mark}:${model}` }) }, text) : text);
  return el("tr", {},
    el("th.name", { scope: "row", title: model }, model),
    ...MARKS.map((mark) => cell(mark, number(marks[mark]))),
    cell("turns", firstTokenMs === null ? "–" : t("score.seconds", { time: Math.round(firstTokenMs / 10) / 100 })),
    cell("turns", `${number(inputTokens)} + ${number(outputTokens)}`));
}
