// What the gateway has done, how it is set up and how to connect an agent to it.

import { getOverview } from "../api.js";
import { byId, el, fill, setText } from "../dom.js";
import { number, t } from "../i18n.js";
import { drawChart, MEASURES } from "./chart.js";

export const POLL_MS = 5000;

/** @type {Overview} */
let overview;
let agentIndex = 0;
let justCopied = false;

export async function load() {
  overview = await getOverview();
}

export function draw() {
  const { totals, series, agents } = overview;
  const turns = t("count.turns", { count: totals.turns });
  const retries = t("count.retries", { count: totals.retries });
  setText(byId("summary"), t("overview.summary", { turns, retries }));
  fill(byId("totals"), totals, () => MEASURES.map((measure) => total(measure, totals[measure])));
  drawChart(series);
  fill(byId("facts"), facts(), (rows) => rows.map(fact));
  fill(byId("agents"), agents.map((agent) => agent.name), (names) => names.map(agentChoice));
  drawSnippet();
}

/**
 * @param {Measure} measure
 * @param {number} count
 */
function total(measure, count) {
  return el(`div.card.${measure}`, {},
    el("dt.swatch", {}, t(`measure.${measure}`)),
    el("dd.figure", {}, number(count)),
    el("dd.muted", {}, t(`measure.${measure}Help`)));
}

function facts() {
  const { model, dialect, toolMode, contextWindow, keyRequired, version } = overview;
  return Object.entries({
    model: model || t("facts.unknown"),
    dialect,
    toolMode,
    contextWindow: contextWindow ? t("count.tokens", { count: contextWindow }) : t("facts.unknown"),
    access: keyRequired ? t("facts.keyRequired") : t("facts.open"),
    version,
  });
}

/** @param {[string, string]} fact */
function fact([name, value]) {
  return el("div", {}, el("dt", {}, t(`facts.${name}`)), el("dd", {}, el("bdi", {}, value)));
}

/**
 * @param {string} name
 * @param {number} index
 */
function agentChoice(name, index) {
  const onchange = () => {
    agentIndex = index;
    justCopied = false;
    drawSnippet();
  };
  const radio = el("input.unseen", { type: "radio", name: "agent", checked: index === agentIndex, onchange });
  return el("label", {}, radio, name);
}

function drawSnippet() {
  setText(byId("snippet"), overview.agents[agentIndex]?.snippet.trimEnd() ?? "");
  // Browsers offer the clipboard only over HTTPS and on loopback.
  byId("copy").hidden = !navigator.clipboard;
  setText(byId("copy"), justCopied ? t("connect.copied") : t("connect.copy"));
}

/** @param {boolean} value */
function setCopied(value) {
  justCopied = value;
  drawSnippet();
}

byId("copy").addEventListener("click", async () => {
  await navigator.clipboard.writeText(byId("snippet").textContent);
  setCopied(true);
  setTimeout(setCopied, 2000, false);
});
