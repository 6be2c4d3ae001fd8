// The live list of runs, beside the timeline of the one that the address names.

import { getRuns } from "../api.js";
import { byId, el, fill } from "../dom.js";
import { ago, t } from "../i18n.js";
import { drawTimeline, loadTimeline, stateBadge } from "./timeline.js";

export const POLL_MS = 1000;

let runs = [];
let selected = null;
let links = new Map();

/** Two keys may use one id, so an address names the owner too. */
const address = ({ owner, id }) => `#/runs/${new URLSearchParams({ id, owner })}`;

export async function load([query]) {
  ({ runs } = await getRuns());
  const named = new URLSearchParams(query);
  byId("run-panes").classList.toggle("opened", named.has("id"));
  if (named.has("id")) selected = { id: named.get("id"), owner: named.get("owner") ?? "" };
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
  const items = [...links.values()].map((each) => each.parentElement);
  if (items.length === list.children.length && items.every((item, at) => item === list.children[at])) return;
  list.replaceChildren(...items);
  if (list.contains(focused)) focused.focus({ preventScroll: true });
}

function link(run) {
  const href = address(run);
  const element = links.get(href) ?? el("li", {}, el("a", { href })).firstChild;
  element.ariaCurrent = href === address(selected) ? "true" : null;
  fill(element, [run, ago(run.updated_ms)], ([, updated]) => [
    el("strong.name", {}, run.model || run.id),
    stateBadge(run.state),
    el("p", {}, run.narration || run.id),
    el("small", {}, `${t("count.turns", { count: run.turns })} · ${t("count.calls", { count: run.calls })}`),
    el("small", {}, updated),
  ]);
  return element;
}
