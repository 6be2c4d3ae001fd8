// The live list of runs, beside the timeline of the one that the address names.

import { getRuns } from "../api.js";
import { byId, el, fill } from "../dom.js";
import { ago, t } from "../i18n.js";
import { drawTimeline, loadTimeline, stateBadge } from "./timeline.js";

export const POLL_MS = 1000;

/** @type {RunSummary[]} */
let runs = [];
/** @type {RunName | undefined} */
let selected;
/** @type {Map<string, HTMLAnchorElement>} */
let links = new Map();

/** @param {RunName} run */
const address = ({ owner, id }) => `#/runs/${new URLSearchParams({ id, owner })}`;

/** @param {string[]} path */
export async function load([query]) {
  ({ runs } = await getRuns());
  const named = new URLSearchParams(query);
  const id = named.get("id");
  byId("run-panes").classList.toggle("opened", Boolean(id));
  if (id) selected = { id, owner: named.get("owner") ?? "" };
  selected ??= runs[0];
  if (selected) await loadTimeline(selected);
}

export function draw() {
  byId("no-runs").hidden = Boolean(selected);
  byId("run-panes").hidden = !selected;
  if (!selected) return;
  drawList();
  drawTimeline();
}

/** Keeps each run's link from poll to poll, so that the focus stays on it as the order changes. */
function drawList() {
  const list = byId("run-list");
  const focused = document.activeElement;
  links = new Map(runs.map((run) => [address(run), link(run)]));
  fill(list, [...links.keys()], () => [...links.values()].map((each) => el("li", {}, each)));
  if (focused instanceof HTMLElement && list.contains(focused)) focused.focus({ preventScroll: true });
}

/** @param {RunSummary} run */
function link(run) {
  const href = address(run);
  const element = links.get(href) ?? el("a", { href });
  element.ariaCurrent = selected && href === address(selected) ? "true" : null;
  fill(element, { run, updated: ago(run.updated_ms) }, ({ updated }) => [
    el("strong.name", {}, run.model || run.id),
    stateBadge(run.state),
    el("p", {}, run.narration || run.id),
    el("small", {}, `${t("count.turns", { count: run.turns })} · ${t("count.calls", { count: run.calls })}`),
    el("small", {}, updated),
  ]);
  return element;
}
