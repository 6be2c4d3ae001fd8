// The list of runs. Polling changes a row in place, and only the reader brings in new ones.

import { getRuns } from "../api.js";
import { byId, el, setText, update } from "../dom.js";
import { ago, t } from "../i18n.js";

const PAGE = 100;
/** The most runs that the gateway keeps. */
const MAX_RUNS = 1000;

/** The rows on show, in their order. One that the filter no longer finds is kept, and marked. */
const rows = /** @type {Map<string, { run: RunSummary, isFound: boolean }>} */ (new Map());
/** @type {{ runs: RunSummary[], total: number } | undefined} */
let found;
/** @type {RunFilter} */
let filter = {};
let wanted = PAGE;
let latestLoad = 0;

/** @param {RunFilter & Partial<RunName> & { turn?: string }} place */
export function address(place) {
  const query = new URLSearchParams(Object.entries(place).filter(([, value]) => value)).toString();
  return query ? `#/runs/${query}` : "#/runs";
}

/** @param {string} outcome */
export function outcomeBadge(outcome) {
  const badge = el("span.badge", {}, t(`state.${outcome}`));
  badge.dataset.state = outcome;
  return badge;
}

/** @param {RunName} run */
const keyOf = ({ owner, id }) => `${owner}:${id}`;

export const firstRun = () => rows.values().next().value?.run;

/** Undefined until the gateway has answered. */
export const totalFound = () => found?.total;

/** @param {RunFilter} next */
export function setFilter(next) {
  if (address(next) === address(filter)) return;
  filter = next;
  forgetRows();
}

/** The next load brings the rows in the gateway's order. */
export function forgetRows() {
  [found, wanted] = [undefined, PAGE];
  latestLoad++;
  rows.clear();
}

export async function loadList() {
  const ticket = ++latestLoad;
  // Newer runs push the rows on show down the gateway's list, so the request reaches a page past the last of them.
  let fetched = await getRuns({ ...filter, limit: String(Math.max(wanted, lastShownIn(found?.runs ?? []) + 1) + PAGE) });
  if (fetched.runs.length < fetched.total && missesRow(fetched.runs)) fetched = await getRuns({ ...filter, limit: String(MAX_RUNS) });
  if (ticket !== latestLoad) return;
  found = fetched;
  const byKey = new Map(found.runs.map((run) => [keyOf(run), run]));
  for (const [key, row] of rows) Object.assign(row, { run: byKey.get(key) ?? row.run, isFound: byKey.has(key) });
  if (rows.size === 0) takeRows();
}

/** @param {RunSummary[]} runs */
const lastShownIn = (runs) => runs.findLastIndex((run) => rows.has(keyOf(run)));

/**
 * Whether `runs` lacks a row that was still listed at the last load.
 * @param {RunSummary[]} runs
 */
function missesRow(runs) {
  const listed = new Set(runs.map(keyOf));
  return [...rows].some(([key, { isFound }]) => isFound && !listed.has(key));
}

/** Puts the rows in the gateway's order. */
export function takeRows() {
  rows.clear();
  for (const run of found?.runs.slice(0, wanted) ?? []) rows.set(keyOf(run), { run, isFound: true });
}

/** Adds a page of older runs below those on show. */
export async function takeOlder() {
  wanted += PAGE;
  await loadList();
  const runs = found?.runs ?? [];
  const older = runs.slice(lastShownIn(runs) + 1).slice(0, PAGE);
  for (const run of older) rows.set(keyOf(run), { run, isFound: true });
}

/** @param {RunName} selected */
export function drawList(selected) {
  const [runs, list] = [found?.runs ?? [], byId("run-list")];
  const last = lastShownIn(runs);
  const newer = last < 0 ? (found?.total ?? 0) : runs.slice(0, last).filter((run) => !rows.has(keyOf(run))).length;
  byId("newer", HTMLButtonElement).disabled = newer === 0;
  setText(byId("newer"), newer ? t("runs.newer", { count: newer }) : t("count.runs", { count: found?.total ?? 0 }));
  byId("older").hidden = last < 0 || last + 1 >= (found?.total ?? 0);
  byId("no-match").hidden = rows.size > 0 || !found;
  // The list is one stop for the Tab key, and the arrows move within it.
  const focused = [...list.querySelectorAll("a")].findIndex((link) => link === document.activeElement);
  const stop = focused >= 0 ? focused : Math.max(0, [...rows.keys()].indexOf(keyOf(selected)));
  update(list, [...rows].map(([key, row], at) => el("li", {}, linkView(row, key === keyOf(selected), at === stop))));
}

/** @type {(row: { run: RunSummary, isFound: boolean }, isCurrent: boolean, isStop: boolean) => HTMLElement} */
function linkView({ run, isFound }, isCurrent, isStop) {
  const counts = [t("count.turns", { count: run.turns }), t("count.calls", { count: run.calls })];
  if (run.failed_turns) counts.push(t("count.failed", { count: run.failed_turns }));
  const href = address({ ...filter, id: run.id, owner: run.owner });
  return el("a", { href, tabIndex: isStop ? 0 : -1, ariaCurrent: isCurrent ? "true" : null },
    el("strong.name", {}, run.model || run.id),
    isFound ? outcomeBadge(run.outcome) : el("span.badge", {}, t("runs.notFound")),
    el("p.name.muted", {}, run.id),
    run.error ? el("p.error", {}, run.error) : el("p", {}, run.writing ? t("runs.writing", run.writing) : run.narration),
    el("small", {}, counts.join(" · ")),
    el("small", {}, ago(run.updated_ms)));
}

byId("run-list").addEventListener("keydown", (event) => {
  const links = [...byId("run-list").querySelectorAll("a")];
  const at = links.findIndex((link) => link === event.target);
  const next = links[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: links.length - 1 }[event.key] ?? -1];
  if (!next) return;
  event.preventDefault();
  [links[at].tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
});
