// What the gateway has done, how it is set up and how to connect an agent to it.

import { getOverview } from "../api.js";
import { byId, el, fill, setText, update } from "../dom.js";
import { number, t } from "../i18n.js";
import { drawChart, MEASURES } from "./chart.js";
import { address } from "./run-list.js";
import { drawScorecard } from "./scorecard.js";
import { drawUpstreams } from "./upstreams.js";

export const POLL_MS = 3000;

/** @type {Overview | undefined} */
let overview;
let agentIndex = 0;
/** @type {"copy" | "copied" | "refused"} */
let copying = "copy";

export async function load() {
  overview = await getOverview();
}

export function draw() {
  byId("overview-body").hidden = !overview;
  if (!overview) return;
  const { totals, series, agents, upstreams, scores } = overview;
  const turns = t("count.turns", { count: totals.turns });
  const retries = t("count.retries", { count: totals.retries });
  const failed = el("a.error", { href: address({ outcome: "failures" }) }, t("count.failed", { count: totals.failed }));
  update(byId("summary"), [new Text(`${t("overview.summary", { turns, retries })} `), ...(totals.failed ? [failed] : [])]);
  drawUpstreams(upstreams);
  update(byId("totals"), MEASURES.map((measure) => total(measure, totals[measure])));
  drawScorecard(scores);
  drawChart(series);
  update(byId("facts"), facts(overview).map(fact));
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

/** @param {Overview} from */
function facts({ model, dialect, toolMode, contextWindow, keyRequired, version }) {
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
    setCopying("copy");
  };
  const radio = el("input.unseen", { type: "radio", name: "agent", checked: index === agentIndex, onchange });
  return el("label", {}, radio, name);
}

function drawSnippet() {
  setText(byId("snippet"), overview?.agents[agentIndex]?.snippet.trimEnd() ?? "");
  byId("needs-key").hidden = !overview?.keyRequired;
  setText(byId("copy"), copying === "copied" ? t("connect.copied") : t("connect.copy"));
  setText(byId("copy-error"), copying === "refused" ? t("connect.refused") : "");
}

/** @param {typeof copying} next */
function setCopying(next) {
  copying = next;
  drawSnippet();
}

byId("copy").addEventListener("click", async () => {
  try {
    // Browsers offer the clipboard only over HTTPS and on loopback, and may refuse it even there.
    await navigator.clipboard.writeText(byId("snippet").textContent);
    setCopying("copied");
    setTimeout(() => copying === "copied" && setCopying("copy"), 2000);
  } catch {
    getSelection()?.selectAllChildren(byId("snippet"));
    setCopying("refused");
  }
});

document.addEventListener("copy", () => setCopying("copy"));
