// The model map's page: a draft that polling never overwrites, and the requests that save it.

import { getSettings, setModelMap } from "../api.js";
import { byId, el, fill, icon, setText } from "../dom.js";
import { describe, t } from "../i18n.js";
import { check, filledRows, holdsRow, MAX_ROWS, normalize, parseMap, sameMap, toRequest } from "./map-draft.js";
import { originBadge, rowView } from "./map-row.js";

export const POLL_MS = 3000;

let settings = null;
let active = parseMap("");
let draft = parseMap("");
const views = new Map();
/** Changes whenever rows come or go, which is when the form must be rebuilt. */
let layout = 0;
/** Errors appear at the first attempt to save, and from then on follow each edit. */
let checking = false;
let saving = false;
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

function addView(row, onRemove) {
  views.set(row, rowView(row, settings.modelMapTargets, { onEdit: edited, onRemove }));
  return views.get(row).element;
}

function originOf(row, env) {
  if (!holdsRow(active, row)) return "unsaved";
  if (!row.target) return null;
  return holdsRow(env, row) ? "env" : "saved";
}

function drawChips() {
  const aliases = new Set(draft.rows.map(({ alias }) => normalize(alias)));
  const names = settings.unmappedModels.filter((name) => !aliases.has(normalize(name)));
  const chip = (name) => el("button.chip", { onclick: () => addRow(name) }, icon("add"), el("span.name", {}, name));
  byId("unmapped").hidden = names.length === 0;
  fill(byId("chips"), names, () => names.map(chip));
}

function drawControls() {
  const origin = isDirty() ? "unsaved" : settings.modelMapSaved ? "saved" : "env";
  fill(byId("map-origin"), origin, () => [originBadge(origin)]);
  byId("add-row").disabled = draft.rows.length >= MAX_ROWS;
  byId("restore").disabled = !settings.modelMapSaved;
  byId("discard").hidden = !isDirty();
  byId("map-form").ariaBusy = String(saving);
  byId("map-status").className = status?.tone ?? "";
  setText(byId("map-status"), status?.text() ?? "");
  const unlisted = settings.modelMapTargets.length === 0 ? ` ${t("map.noList")}` : "";
  setText(byId("map-store"), t(`store.${settings.dataSaveMode}`) + unlisted);
}

function resetDraft(text) {
  draft = parseMap(text);
  checking = false;
  layout++;
}

function edited() {
  status = null;
  draw();
}

function addRow(alias) {
  const row = { alias, target: "" };
  draft.rows.push(row);
  layout++;
  edited();
  views.get(row).fields[alias ? "target" : "alias"].focus();
}

function removeRow(row) {
  draft.rows.splice(draft.rows.indexOf(row), 1);
  layout++;
  edited();
  byId("add-row").focus();
}

/** `text` is a function, so that the message follows a change of language. */
function report(tone, text) {
  status = { tone, text };
  draw();
  byId("map-form").querySelector("[aria-invalid]")?.focus();
}

async function send(change, success) {
  const sent = filledRows(draft);
  saving = true;
  draw();
  const { persisted, modelMap, error } = await setModelMap(change).catch((error) => ({ error }));
  saving = false;
  if (error) return refused(error, sent);
  // A poll that began before the save would bring the old map back.
  latestLoad++;
  settings = { ...settings, modelMap, modelMapSaved: !change.reset };
  active = parseMap(modelMap);
  resetDraft(modelMap);
  if (persisted) report("success", success);
  else report("warning", () => t("map.notPersisted"));
}

function refused(error, sent) {
  let placed = false;
  for (const { index, field, message } of error.rows) {
    const row = field === "fallback" ? draft.fallback : sent[index];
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
  byId("env-map").textContent = `MODEL_MAP=${settings.modelMapEnv ?? ""}`;
  byId("confirm-restore").showModal();
});

byId("restore-no").addEventListener("click", () => byId("confirm-restore").close());

byId("restore-yes").addEventListener("click", () => {
  byId("confirm-restore").close();
  send({ reset: true }, () => t("map.restored"));
});

addEventListener("beforeunload", (event) => {
  if (isDirty()) event.preventDefault();
});
