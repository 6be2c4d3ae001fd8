// The last hour as groups of bars. They stand side by side because one call can count in several.

import { byId, el, fill, keyed, update } from "../dom.js";
import { clock, number, t } from "../i18n.js";

/** @type {Measure[]} */
export const MEASURES = ["delivered", "recovered", "repaired", "cut"];

const GROUPS = 12;
const GROUP_MS = 5 * 60_000;
const GRID_STEPS = 4;

/** @param {Minute[]} series */
export function drawChart(series) {
  fill(byId("legend"), MEASURES, () => MEASURES.map((name) => el(`li.swatch.${name}`, {}, t(`measure.${name}`))));
  const groups = group(series);
  const highest = Math.max(...groups.flatMap(({ counts }) => counts));
  const step = gridStep(highest);
  const labels = Array.from({ length: GRID_STEPS + 1 }, (_, line) => number(step * (GRID_STEPS - line)));
  update(byId("chart"), [
    el("div.grid", { ariaHidden: "true" }, ...labels.map((label) => el("div", {}, el("span", {}, label)))),
    el("div.groups", {}, ...groups.map((each) => keyed(each.start, bars(each, step * GRID_STEPS)))),
    el("p.idle", { hidden: highest > 0 }, el("span", {}, t("chart.empty"))),
  ]);
}

/** @param {Minute[]} series */
function group(series) {
  const last = Math.floor((series.at(-1)?.at_ms ?? Date.now()) / GROUP_MS);
  return Array.from({ length: GROUPS }, (_, index) => {
    const start = (last - GROUPS + 1 + index) * GROUP_MS;
    const points = series.filter(({ at_ms }) => at_ms >= start && at_ms < start + GROUP_MS);
    return { start, counts: MEASURES.map((name) => points.reduce((sum, point) => sum + point[name], 0)) };
  });
}

/**
 * The smallest round step whose grid reaches `highest`.
 * @param {number} highest
 */
function gridStep(highest) {
  const least = Math.max(1, highest / GRID_STEPS);
  const magnitude = 10 ** Math.floor(Math.log10(least));
  return magnitude * ([1, 2, 3, 5].find((factor) => factor * magnitude >= least) ?? 10);
}

/**
 * @param {{ start: number, counts: number[] }} each
 * @param {number} top
 */
function bars({ start, counts }, top) {
  const from = clock(start, "short");
  const element = el("div.group", {}, el("time", { ariaHidden: "true" }, from));
  if (!counts.some(Boolean)) return element;
  const tip = el("div.tip", {}, el("strong", {}, `${from}–${clock(start + GROUP_MS, "short")}`));
  MEASURES.forEach((name, index) => {
    const bar = el(`i.${name}`);
    bar.style.height = counts[index] ? `max(2px, ${(100 * counts[index]) / top}%)` : "0";
    element.append(bar);
    tip.append(el(`p.swatch.${name}`, {}, t(`measure.${name}`), el("b", {}, number(counts[index]))));
  });
  element.tabIndex = 0;
  element.append(tip);
  return element;
}
