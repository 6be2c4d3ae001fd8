// The model map's page: a draft that nothing but its user changes, and the requests that save it.

import { getSettings, setModelMap } from "../api.js";
import { byId, el, fill, icon, setText } from "../dom.js";
import { describe, t } from "../i18n.js";
import { check, filledRows, holdsRow, MAX_ROWS, normalize, parseMap, rebase, sameMap, toRequest } from "./map-draft.js";
import { originBadge, rowView } from "./map-row.js";

/** @import { ApiError } from "../api.js" */

export const POLL_MS = 3000;

const confirmation = byId("confirm-restore", HTMLDialogElement);

/** @type {Settings | undefined} */
let settings;
/** The map that the draft was made from, which a save must still find in force. */
let base = { map: parseMap(""), revision: "" };
let draft = parseMap("");
/** @type {Map<Row, ReturnType<typeof rowView>>} */
const views = new Map();
/** Changes whenever rows come or go, which is when the form must be rebuilt. */
let layout = 0;
/** Errors appear at the first attempt to save, and from then on follow each edit. */
let checking = false;
let saving = false;
/** @type {{ tone: string, text: () => string, isOffline?: boolean } | null} */
let status = null;
let latestLoad = 0;

export const hasEdits = () => !sameMap(draft, base.map);

export function discard() {
  if (settings) follow(settings);
}

export function leave() {
  confirmation.close();
}

export async function load() {
  const ticket = ++latestLoad;
  const fetched = await getSettings();
  if (saving || (ticket !== latestLoad && settings)) return;
  if (status?.isOffline || fetched.revision !== settings?.revision) status = null;
  settings = fetched;
  if (!hasEdits() && fetched.revision !== base.revision) follow(fetched);
}

export function draw() {
  byId("map-form").hidden = !settings;
  if (!settings) return;
  const { modelMapTargets: targets, modelMap, modelMapEnv, unlistedTargets } = settings;
  const [active, env] = [parseMap(modelMap), parseMap(modelMapEnv)];
  if (checking) check(draft, validTargets(settings));
  drawRows(targets);
  for (const [row, view] of views) view.update(originOf(row, active, env), unlistedTargets.includes(row.target));
  drawChips(settings.unmappedModels);
  drawControls(settings);
}

/**
 * The gateway takes more names than it offers, such as one without its tag.
 * @param {Settings} from
 */
function validTargets({ modelMapTargets, modelMap, unlistedTargets }) {
  const { rows, fallback } = parseMap(modelMap);
  const inUse = [...rows, fallback].map(({ target }) => target).filter((name) => !unlistedTargets.includes(name));
  return modelMapTargets.length > 0 ? [...modelMapTargets, ...inUse] : [];
}

/**
 * A field that is rebuilt gets its focus and its caret back.
 * @param {string[]} targets
 */
function drawRows(targets) {
  const focused = document.activeElement;
  const holder = [...views].find(([, { element }]) => element.contains(focused))?.[0];
  /** @type {(row: Row, isRemovable: boolean) => HTMLElement} */
  const addView = (row, isRemovable) => {
    const view = rowView(row, targets, edited, isRemovable);
    views.set(row, view);
    return view.element;
  };
  fill(byId("rows"), [layout, targets], () => {
    views.clear();
    return draft.rows.map((row) => addView(row, true));
  });
  fill(byId("fallback"), [layout, targets], () => [addView(draft.fallback, false)]);
  if (!holder || focused?.isConnected) return;
  const heir = views.get(holder) ?? [...views].find(([{ alias }]) => alias === holder.alias.trim())?.[1];
  const field = heir?.fields[focused?.getAttribute("name") === "alias" ? "alias" : "target"];
  field?.focus({ preventScroll: true });
  if (field instanceof HTMLInputElement && focused instanceof HTMLInputElement) {
    field.setSelectionRange(focused.selectionStart, focused.selectionEnd);
  }
}

/** @type {(row: Row, active: ModelMap, env: ModelMap) => string | null} */
function originOf(row, active, env) {
  if (!holdsRow(active, row)) return "unsaved";
  if (!row.target) return null;
  if (holdsRow(env, row)) return "env";
  return settings?.notStored ? "unstored" : "saved";
}

/** @param {string[]} names */
function drawChips(names) {
  const aliases = new Set(filledRows(draft).map(({ alias }) => normalize(alias)));
  const chips = byId("chips");
  byId("unmapped").hidden = names.length === 0;
  // A name that has a row keeps its chip, so that the others keep their places.
  names.forEach((name, at) => {
    if (chips.children[at]?.textContent !== name) [...chips.children].slice(at).forEach((stale) => stale.remove());
    const button = chips.children[at] ?? chips.appendChild(chip(name));
    button.toggleAttribute("disabled", aliases.has(normalize(name)));
  });
  [...chips.children].slice(names.length).forEach((stale) => stale.remove());
}

/** @param {string} name */
function chip(name) {
  return el("button.chip", { onclick: () => addRow(name) }, icon("add"), el("span.name", {}, name));
}

/** @param {Settings} from */
function drawControls({ modelMapSaved, modelMapEnv, modelMap, notStored, revision, modelMapTargets, dataSaveMode }) {
  const stored = notStored ? "unstored" : modelMapSaved ? "saved" : "env";
  fill(byId("map-origin"), hasEdits() ? "unsaved" : stored, (origin) => [originBadge(origin)]);
  byId("restore", HTMLButtonElement).disabled = !modelMapSaved && !notStored;
  byId("discard", HTMLButtonElement).disabled = !hasEdits();
  byId("map-form").ariaBusy = String(saving);
  const shown = status ?? (revision === base.revision ? null : { tone: "warning", text: () => t("map.overtaken") });
  byId("map-status").className = shown?.tone ?? "";
  setText(byId("map-status"), shown?.text() ?? "");
  setText(byId("not-stored"), notStored ? t("map.notPersisted", { cause: notStored }) : "");
  const notes = [t(`store.${dataSaveMode}`)];
  if (modelMapEnv && modelMapEnv !== modelMap) notes.push(t("map.overrides", { map: modelMapEnv }));
  if (modelMapTargets.length === 0) notes.push(t("map.noList"));
  setText(byId("map-store"), notes.join(" "));
}

/**
 * Makes the map in force the draft's base, and keeps the edits that were made since `from`.
 * @param {Settings} next
 */
function follow(next, from = draft) {
  base = { map: parseMap(next.modelMap), revision: next.revision };
  draft = rebase(draft, from, parseMap(next.modelMap));
  checking = false;
  layout++;
}

function edited() {
  status = null;
  draw();
}

/** @param {string} alias */
function addRow(alias) {
  if (draft.rows.filter(({ isRemoved }) => !isRemoved).length >= MAX_ROWS) {
    return report("error", () => t("map.full", { count: MAX_ROWS }));
  }
  const row = { alias, target: "" };
  draft.rows.push(row);
  layout++;
  edited();
  views.get(row)?.fields[alias ? "target" : "alias"]?.focus();
}

/**
 * `text` is a function, so that the message follows a change of language.
 * @param {"success" | "warning" | "error"} tone
 * @param {() => string} text
 */
function report(tone, text, isOffline = false) {
  status = { tone, text, isOffline };
  draw();
  [...views.values()].flatMap(({ fields }) => [fields.alias, fields.target]).find((field) => field?.ariaInvalid)?.focus();
}

/**
 * @param {MapChange} change
 * @param {() => string} success
 */
async function send(change, success) {
  if (saving) return;
  const [rows, sent] = [filledRows(draft), structuredClone(draft)];
  [saving, status] = [true, null];
  draw();
  const reply = await setModelMap(change).catch((/** @type {ApiError} */ error) => error);
  saving = false;
  // A poll that began before the save would bring the old map back.
  latestLoad++;
  if (reply instanceof Error) return refused(reply, rows);
  settings = reply;
  follow(reply, sent);
  if (hasEdits()) report("warning", () => t("map.moreEdits"));
  else if (reply.notStored) draw();
  else report("success", success);
}

/**
 * @param {ApiError} error
 * @param {Row[]} sent
 */
function refused(error, sent) {
  if (error.status === 409) {
    settings = /** @type {Settings} */ (error.body);
    follow(settings, base.map);
    return report("warning", () => t("map.conflict"));
  }
  let placed = false;
  for (const { index, field, message } of error.rows) {
    const row = field === "fallback" ? draft.fallback : sent[index ?? -1];
    if (!row) continue;
    row.refusals = { ...row.refusals, [field === "alias" ? "alias" : "target"]: message };
    placed = true;
  }
  report("error", () => (placed ? t("map.invalid") : (error.rows[0]?.message ?? describe(error))), error.status === 0);
}

// The second click of a double one was aimed at what stood there before the first.
byId("map").addEventListener("click", (event) => {
  if (event.detail < 2 || !(event.target instanceof Element) || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

byId("map-form").addEventListener("submit", (event) => {
  event.preventDefault();
  if (!settings) return;
  checking = true;
  if (check(draft, validTargets(settings))) send({ ...toRequest(draft), revision: base.revision }, () => t("map.saved"));
  else report("error", () => t("map.invalid"));
});

byId("add-row").addEventListener("click", () => addRow(""));

byId("discard").addEventListener("click", () => {
  discard();
  edited();
  byId("save").focus();
});

byId("restore").addEventListener("click", () => {
  byId("env-map").textContent = `MODEL_MAP=${settings?.modelMapEnv}`;
  confirmation.showModal();
});

byId("restore-no").addEventListener("click", () => confirmation.close());

byId("restore-yes").addEventListener("click", () => {
  confirmation.close();
  send({ reset: true, revision: base.revision }, () => t("map.restored"));
});

addEventListener("beforeunload", (event) => {
  if (hasEdits()) event.preventDefault();
});
