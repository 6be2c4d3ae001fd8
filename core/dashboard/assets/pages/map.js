// The model map's page: a draft that polling never overwrites, and the requests that save it.

import { getSettings, setModelMap } from "../api.js";
import { byId, el, fill, icon, setText } from "../dom.js";
import { describe, t } from "../i18n.js";
import { check, filledRows, holdsRow, MAX_ROWS, normalize, parseMap, sameMap, toRequest } from "./map-draft.js";
import { originBadge, rowView } from "./map-row.js";

/** @import { ApiError } from "../api.js" */

export const POLL_MS = 3000;

const confirmation = byId("confirm-restore", HTMLDialogElement);

/** @type {Settings} */
let settings;
let active = parseMap("");
let draft = parseMap("");
/** @type {Map<Row, ReturnType<typeof rowView>>} */
const views = new Map();
/** Changes whenever rows come or go, which is when the form must be rebuilt. */
let layout = 0;
/** Errors appear at the first attempt to save, and from then on follow each edit. */
let checking = false;
let saving = false;
/** @type {{ tone: string, text: () => string } | null} */
let status = null;
let latestLoad = 0;

const isDirty = () => !sameMap(draft, active);

export async function load() {
  const ticket = ++latestLoad;
  const fetched = await getSettings();
  if (ticket !== latestLoad && settings) return;
  const follow = !isDirty() && fetched.modelMap !== settings?.modelMap;
  settings = fetched;
  active = parseMap(settings.modelMap);
  if (follow) resetDraft(settings.modelMap);
}

export function draw() {
  const targets = settings.modelMapTargets;
  if (checking) check(draft, targets);
  fill(byId("rows"), [layout, targets], () => {
    views.clear();
    return draft.rows.map((row) => addView(row, () => removeRow(row)));
  });
  fill(byId("fallback"), [layout, targets], () => [addView(draft.fallback)]);
  const env = parseMap(settings.modelMapEnv);
  for (const [row, view] of views) view.update(originOf(row, env));
  drawChips();
  drawControls();
}

/**
 * @param {Row} row
 * @param {() => void} [onRemove]
 */
function addView(row, onRemove) {
  const view = rowView(row, settings.modelMapTargets, edited, onRemove);
  views.set(row, view);
  return view.element;
}

/**
 * @param {Row} row
 * @param {ModelMap} env
 */
function originOf(row, env) {
  if (!holdsRow(active, row)) return "unsaved";
  if (!row.target) return null;
  return holdsRow(env, row) ? "env" : "saved";
}

function drawChips() {
  const aliases = new Set(draft.rows.map(({ alias }) => normalize(alias)));
  const names = settings.unmappedModels.filter((name) => !aliases.has(normalize(name)));
  byId("unmapped").hidden = names.length === 0;
  fill(byId("chips"), names, () => names.map(chip));
}

/** @param {string} name */
function chip(name) {
  return el("button.chip", { onclick: () => addRow(name) }, icon("add"), el("span.name", {}, name));
}

function drawControls() {
  const origin = isDirty() ? "unsaved" : settings.modelMapSaved ? "saved" : "env";
  fill(byId("map-origin"), origin, () => [originBadge(origin)]);
  byId("add-row", HTMLButtonElement).disabled = draft.rows.length >= MAX_ROWS;
  byId("restore", HTMLButtonElement).disabled = !settings.modelMapSaved;
  byId("discard").hidden = !isDirty();
  byId("map-form").ariaBusy = String(saving);
  byId("map-status").className = status?.tone ?? "";
  setText(byId("map-status"), status?.text() ?? "");
  const unlisted = settings.modelMapTargets.length === 0 ? ` ${t("map.noList")}` : "";
  setText(byId("map-store"), t(`store.${settings.dataSaveMode}`) + unlisted);
}

/** @param {string} text */
function resetDraft(text) {
  draft = parseMap(text);
  checking = false;
  layout++;
}

function edited() {
  status = null;
  draw();
}

/** @param {string} alias */
function addRow(alias) {
  const row = { alias, target: "" };
  draft.rows.push(row);
  layout++;
  edited();
  views.get(row)?.fields[alias ? "target" : "alias"]?.focus();
}

/** @param {Row} row */
function removeRow(row) {
  draft.rows.splice(draft.rows.indexOf(row), 1);
  layout++;
  edited();
  byId("add-row").focus();
}

/**
 * `text` is a function, so that the message follows a change of language.
 * @param {"success" | "warning" | "error"} tone
 * @param {() => string} text
 */
function report(tone, text) {
  status = { tone, text };
  draw();
  [...views.values()].flatMap(({ fields }) => [fields.alias, fields.target]).find((field) => field?.ariaInvalid)?.focus();
}

/**
 * @param {MapChange} change
 * @param {() => string} success
 */
async function send(change, success) {
  const sent = filledRows(draft);
  saving = true;
  draw();
  const reply = await setModelMap(change).catch((/** @type {ApiError} */ error) => error);
  saving = false;
  if (reply instanceof Error) return refused(reply, sent);
  const { persisted, modelMap } = reply;
  // A poll that began before the save would bring the old map back.
  latestLoad++;
  settings = { ...settings, modelMap, modelMapSaved: !("reset" in change) };
  active = parseMap(modelMap);
  resetDraft(modelMap);
  if (persisted) report("success", success);
  else report("warning", () => t("map.notPersisted"));
}

/**
 * @param {ApiError} error
 * @param {Row[]} sent
 */
function refused(error, sent) {
  let placed = false;
  for (const { index, field, message } of error.rows) {
    const row = field === "fallback" ? draft.fallback : sent[index ?? -1];
    if (!row) continue;
    row.refusals = { ...row.refusals, [field === "alias" ? "alias" : "target"]: message };
    placed = true;
  }
  report("error", () => (placed ? t("map.invalid") : describe(error)));
}

byId("map-form").addEventListener("submit", (event) => {
  event.preventDefault();
  if (saving) return;
  checking = true;
  if (check(draft, settings.modelMapTargets)) send(toRequest(draft), () => t("map.saved"));
  else report("error", () => t("map.invalid"));
});

byId("add-row").addEventListener("click", () => addRow(""));

byId("discard").addEventListener("click", () => {
  resetDraft(settings.modelMap);
  edited();
  byId("save").focus();
});

byId("restore").addEventListener("click", () => {
  byId("env-map").textContent = `MODEL_MAP=${settings.modelMapEnv}`;
  confirmation.showModal();
});

byId("restore-no").addEventListener("click", () => confirmation.close());

byId("restore-yes").addEventListener("click", () => {
  confirmation.close();
  send({ reset: true }, () => t("map.restored"));
});

addEventListener("beforeunload", (event) => {
  if (isDirty()) event.preventDefault();
});
