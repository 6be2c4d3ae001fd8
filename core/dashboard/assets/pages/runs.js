// The runs that the address asks for, beside the timeline of the one that it names.

import { byId, setText } from "../dom.js";
import { known } from "../i18n.js";
import { address, drawList, firstRun, forgetRows, loadList, setFilter, takeOlder, takeRows, totalFound } from "./run-list.js";
import { drawTimeline, loadTimeline, selectRun } from "./timeline.js";

export const POLL_MS = 1000;

const search = byId("search", HTMLInputElement);
const outcome = byId("outcome", HTMLSelectElement);
const onePane = matchMedia("(max-width: 900px), (max-height: 500px)");

/** @type {RunFilter} */
let filter = {};
/** @type {RunName} */
let selected = { id: "", owner: "" };
/** Where the list was when a run took its place. */
let left = /** @type {{ top: number, href: string } | null} */ (null);

/** @param {string[]} path */
export function enter([query]) {
  const { id = "", owner = "", turn = "", q, outcome: wanted, mark } = Object.fromEntries(new URLSearchParams(query));
  if (id && !selected.id) left = { top: scrollY, href: location.hash };
  [filter, selected] = [{ q, outcome: wanted, mark }, { id, owner }];
  if (search.value.trim() !== (q ?? "")) search.value = q ?? "";
  outcome.value = wanted ?? "";
  setFilter(filter);
  selectRun(selected, turn);
}

export function leave() {
  forgetRows();
}

export async function load() {
  await loadList();
  const first = firstRun();
  if (!selected.id && first && !onePane.matches && location.hash === address(filter)) {
    history.replaceState(null, "", address({ ...filter, id: first.id, owner: first.owner }));
    enter(location.hash.split("/").slice(2));
  }
  await loadTimeline();
}

export function draw() {
  const isEmpty = totalFound() === 0 && address(filter) === address({}) && !selected.id && !firstRun();
  byId("no-runs").hidden = !isEmpty;
  byId("run-panes").hidden = isEmpty;
  byId("runs").classList.toggle("opened", Boolean(selected.id));
  byId("run").hidden = !selected.id;
  byId("back", HTMLAnchorElement).href = address(filter);
  const [mark, ...model] = filter.mark?.split(":") ?? [];
  byId("mark").hidden = !mark;
  setText(byId("mark-name"), [known(`score.${mark}`) || mark, model.join(":")].filter(Boolean).join(": "));
  drawList(selected);
  drawTimeline();
  if (!selected.id && left) returnToRow(left);
}

/** @param {{ top: number, href: string }} place */
function returnToRow({ top, href }) {
  left = null;
  if (!onePane.matches) return;
  scrollTo(0, top);
  [...byId("run-list").querySelectorAll("a")].find(({ hash }) => hash === href)?.focus({ preventScroll: true });
}

/** @param {RunFilter} change */
function narrow(change) {
  // Each letter of a search is not worth a step of the history.
  location.replace(address({ ...filter, ...change }));
}

search.addEventListener("input", () => narrow({ q: search.value.trim() }));
outcome.addEventListener("change", () => narrow({ outcome: outcome.value }));
byId("mark").addEventListener("click", () => narrow({ mark: "" }));

byId("newer").addEventListener("click", () => {
  takeRows();
  draw();
  byId("run-scroll").scrollTop = 0;
  byId("run-list").querySelector("a")?.focus();
});

byId("older").addEventListener("click", async () => {
  const count = byId("run-list").children.length;
  // The next poll tells of a gateway that does not answer.
  await takeOlder().catch(() => {});
  draw();
  byId("run-list").querySelectorAll("a")[count]?.focus();
});
