// What the gateway has done, how it is set up and how to connect an agent to it.

import { getOverview } from "../api.js";
import { byId, el, fill, setText, update } from "../dom.js";
import { moment, number, t, withNodes } from "../i18n.js";
import { drawChart, MEASURES } from "./chart.js";
import { address } from "./run-list.js";
import { drawScorecard } from "./scorecard.js";
import { drawUpstreams } from "./upstreams.js";

export const POLL_MS = 3000;
/** A refusal that is older than this is no longer shown as an alarm. */
const RECENT_MS = 10 * 60_000;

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
  const { totals, series, agents, upstreams, scores, refusals } = overview;
  update(byId("summary"), summary(overview));
  setText(byId("tokens"), tokenLine(overview.tokens));
  update(byId("refusals"), refusals.map(refusal));
  drawUpstreams(upstreams);
  update(byId("totals"), MEASURES.map((measure) => total(measure, totals[measure])));
  drawScorecard(scores);
  drawChart(series);
  update(byId("facts"), facts(overview).map(fact));
  fill(byId("agents"), agents.map((agent) => agent.name), (names) => names.map(agentChoice));
  drawSnippet();
}

/**
 * A count leads to the runs behind it, if there are any.
 * @type {(count: number, href: string, text: string) => HTMLElement}
 */
const counted = (count, href, text) => (count ? el("a", { href }, text) : el("span", {}, text));

/** @param {Overview} from */
function summary({ totals, latestFailure }) {
  const turns = counted(totals.turns, address({}), t("count.turns", { count: totals.turns }));
  const retries = counted(totals.retries, address({ mark: "retries" }), t("count.retries", { count: totals.retries }));
  const nodes = withNodes("overview.summary", { turns, retries });
  if (totals.failed) {
    const href = address({ outcome: "failures", ...latestFailure });
    nodes.push(new Text(" "), el("a.error", { href }, t("count.failed", { count: totals.failed })));
  }
  if (totals.handed_over) {
    const href = address({ mark: "handed_over" });
    nodes.push(new Text(" "), el("a.error", { href }, t("count.handedOver", { count: totals.handed_over })));
  }
  return nodes;
}

/** @param {Overview["tokens"]} tokens */
function tokenLine({ input, output, cachedPercent }) {
  if (input + output === 0) return "";
  const spent = t("overview.tokens", { input, output });
  return cachedPercent === null ? spent : `${spent} ${t("overview.cached", { percent: cachedPercent })}`;
}

/** @param {Refusals} refusals */
function refusal({ reason, count, atMs, message }) {
  const what = reason === "authentication" ? t("overview.wrongKey", { count }) : t("overview.refused", { count });
  const item = el("li.notice", {}, el("strong", {}, what), " ", t("overview.latest", { time: moment(atMs), message }));
  item.classList.toggle("past", Date.now() - atMs > RECENT_MS);
  return item;
}

/**
 * @param {Measure} measure
 * @param {number} count
 */
function total(measure, count) {
  return el(`div.card.${measure}`, {},
    el("dt.swatch", {}, t(`measure.${measure}`)),
    el("dd.figure", {}, counted(count, address({ mark: measure }), number(count))),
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
  const hasCommand = Boolean(overview?.agents.length);
  byId("command").hidden = !hasCommand;
  byId("no-model").hidden = hasCommand;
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

byId("overview").addEventListener("copy", () => setCopying("copy"));
