// The model map's page. Its draft is changed only by its user, and is never merged with anything: while a save is in
// flight the form is read-only, and when another admin has saved first the user chooses which map stays.

import { getSettings, setModelMap } from "../api.js";
import { byId, el, fill, icon, setText } from "../dom.js";
import { describe, t } from "../i18n.js";
import { check, filledRows, holdsRow, isBlank, MAX_ROWS, normalize, parseMap, sameMap, toRequest } from "./map-draft.js";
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
/**
 * The maps of the saves that got no answer. If one of them comes into force, that is not another admin's doing.
 * @type {ModelMap[]}
 */
let unanswered = [];
/** The revision that was on show when the user asked to restore. A poll may bring a newer one behind the dialog. */
let revisionToRestore = "";
/** @type {{ tone: string, text: () => string } | null} */
let status = null;
let latestLoad = 0;

export const hasEdits = () => !sameMap(draft, base.map);

export function discard() {
  if (!settings) return;
  setBase(settings);
  setDraft(parseMap(settings.modelMap));
}

export function leave() {
  confirmation.close();
}

export async function load() {
  const ticket = ++latestLoad;
  const fetched = await getSettings();
  if (saving || (ticket !== latestLoad && settings)) return;
  if (fetched.revision !== settings?.revision) status = null;
  receive(fetched);
}

/**
 * Takes the gateway's settings. A draft with edits stays as it is. Returns whether an unanswered save has arrived.
 * @param {Settings} next
 */
function receive(next) {
  settings = next;
  if (next.revision === base.revision) return false;
  const map = parseMap(next.modelMap);
  const hasArrived = unanswered.some((sent) => sameMap(sent, map));
  if (!hasEdits()) {
    setBase(next);
    // A blank row is no edit, but the cursor may be in it.
    setDraft({ ...map, rows: [...map.rows, ...draft.rows.filter(isBlank)] });
  } else if (hasArrived || sameMap(draft, map)) {
    setBase(next);
  }
  if (hasArrived) status = { tone: "success", text: () => (hasEdits() ? t("map.arrivedInPart") : t("map.saved")) };
  return hasArrived;
}

/** @param {Settings} from */
function setBase({ modelMap, revision }) {
  base = { map: parseMap(modelMap), revision };
  unanswered = [];
}

/** @param {ModelMap} map */
function setDraft(map) {
  draft = map;
  checking = false;
  layout++;
}

export function draw() {
  byId("map-form").hidden = !settings;
  if (!settings) return;
  const { modelMapTargets: targets, modelMap, modelMapEnv, unlistedTargets } = settings;
  const [active, env] = [parseMap(modelMap), parseMap(modelMapEnv)];
  if (checking) check(draft, validTargets(settings));
  drawRows(targets);
  for (const [row, view] of views) view.update(originOf(row, active, env), unlistedTargets.includes(row.target), saving);
  drawChips(settings.unmappedModels);
  drawConflict(settings);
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

/** @type {(map: ModelMap, other: ModelMap) => string[]} */
const onlyIn = (map, other) => [...map.rows, map.fallback]
  .filter((row) => row.target && !holdsRow(other, row))
  .map(({ alias, target }) => `${alias} → ${target}`);

/**
 * Lists what another admin has changed since the draft was made.
 * @param {Settings} from
 */
function drawConflict({ modelMap, revision }) {
  byId("conflict").hidden = revision === base.revision;
  const theirs = parseMap(modelMap);
  fill(byId("their-changes"), [onlyIn(base.map, theirs), onlyIn(theirs, base.map)], ([removed, added]) => [
    ...removed.map((line) => el("li", {}, `${t("map.theyRemoved")} `, el("del", {}, line))),
    ...added.map((line) => el("li", {}, `${t("map.theyAdded")} `, el("ins", {}, line))),
  ]);
}

/** @param {Settings} from */
function drawControls({ modelMapSaved, modelMapEnv, modelMap, notStored, revision, modelMapTargets, dataSaveMode }) {
  const stored = notStored ? "unstored" : modelMapSaved ? "saved" : "env";
  fill(byId("map-origin"), hasEdits() ? "unsaved" : stored, (origin) => [originBadge(origin)]);
  byId("restore", HTMLButtonElement).disabled = !modelMapSaved && !notStored;
  byId("discard", HTMLButtonElement).disabled = !hasEdits() && revision === base.revision;
  byId("map-form").ariaBusy = String(saving);
  // A control that is really disabled would lose the focus.
  for (const button of byId("map").querySelectorAll("button")) button.ariaDisabled = saving ? "true" : null;
  const shown = status ?? (revision === base.revision ? null : { tone: "warning", text: () => t("map.overtaken") });
  byId("map-status").className = shown?.tone ?? "";
  setText(byId("map-status"), shown?.text() ?? "");
  setText(byId("not-stored"), notStored ? t("map.notPersisted", { cause: notStored }) : "");
  const notes = [t(`store.${dataSaveMode}`)];
  if (modelMapEnv && modelMapEnv !== modelMap) notes.push(t("map.overrides", { map: modelMapEnv }));
  if (modelMapTargets.length === 0) notes.push(t("map.noList"));
  setText(byId("map-store"), notes.join(" "));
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
 * @param {"muted" | "success" | "warning" | "error"} tone
 * @param {() => string} text
 */
function report(tone, text) {
  status = { tone, text };
  draw();
}

/** @param {() => string} text */
function reportMistakes(text) {
  report("error", text);
  [...views.values()].flatMap(({ fields }) => [fields.alias, fields.target]).find((field) => field?.ariaInvalid)?.focus();
}

/** @param {string} revision The map in force must still be this one. */
async function save(revision) {
  if (!settings || saving) return;
  checking = true;
  if (!check(draft, validTargets(settings))) return reportMistakes(() => t("map.invalid"));
  const reply = await send({ ...toRequest(draft), revision }, draft);
  if (!reply) return;
  setDraft({ ...draft, rows: draft.rows.filter(({ isRemoved }) => !isRemoved) });
  report("success", () => (reply.notStored ? "" : t("map.saved")));
}

async function restore() {
  const reply = await send({ reset: true, revision: revisionToRestore }, parseMap(settings?.modelMapEnv ?? ""));
  if (!reply) return;
  discard();
  // The button that has the focus is about to be disabled.
  byId("add-row").focus({ preventScroll: true });
  report("success", () => (reply.notStored ? "" : t("map.restored")));
}

/**
 * Sends a change that leads to the map `result`. Gives the new settings, or nothing once it has reported why not.
 * @param {MapChange} change
 * @param {ModelMap} result
 */
async function send(change, result) {
  saving = true;
  report("muted", () => t("map.saving"));
  const reply = await setModelMap(change).catch((/** @type {ApiError} */ error) => error);
  saving = false;
  // A poll that began before the save would bring the old map back.
  latestLoad++;
  if (reply instanceof Error) {
    reportFailure(reply, result);
    return undefined;
  }
  settings = reply;
  setBase(reply);
  return reply;
}

/**
 * @param {ApiError} error
 * @param {ModelMap} result
 */
function reportFailure(error, result) {
  if (error.status === 409) return reportConflict(error.body, result);
  if (error.status < 400 || error.status >= 500) {
    // A proxy's error, like silence, does not say whether the gateway has made the change.
    unanswered.push(structuredClone(result));
    return report("warning", () => t("map.unanswered"));
  }
  let isPlaced = false;
  for (const { index, field, message } of error.rows) {
    const row = field === "fallback" ? draft.fallback : filledRows(draft)[index ?? -1];
    if (!row) continue;
    row.refusals = { ...row.refusals, [field === "alias" ? "alias" : "target"]: message };
    isPlaced = true;
  }
  reportMistakes(() => (isPlaced ? t("map.invalid") : (error.rows[0]?.message ?? describe(error))));
}

/**
 * @param {Settings} inForce
 * @param {ModelMap} result
 */
function reportConflict(inForce, result) {
  if (receive(inForce)) return draw();
  if (sameMap(result, parseMap(inForce.modelMap))) return report("success", () => t("map.alreadyInForce"));
  report("warning", () => t("map.conflict"));
  byId("conflict").scrollIntoView({ block: "nearest" });
}

// The second click of a double one was aimed at what stood there before the first.
byId("map").addEventListener("click", (event) => {
  const isOnButton = event.target instanceof Element && event.target.closest("button");
  if (!isOnButton || (!saving && event.detail < 2)) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

byId("map-form").addEventListener("submit", (event) => {
  event.preventDefault();
  save(base.revision);
});

byId("overwrite").addEventListener("click", () => {
  byId("save").focus();
  save(settings?.revision ?? "");
});

byId("add-row").addEventListener("click", () => addRow(""));

byId("discard").addEventListener("click", () => {
  discard();
  edited();
  byId("save").focus();
});

byId("restore").addEventListener("click", () => {
  revisionToRestore = base.revision;
  byId("env-map").textContent = `MODEL_MAP=${settings?.modelMapEnv}`;
  byId("restore-drops").hidden = !hasEdits();
  confirmation.showModal();
});

byId("restore-no").addEventListener("click", () => confirmation.close());

byId("restore-yes").addEventListener("click", () => {
  confirmation.close();
  restore();
});

addEventListener("beforeunload", (event) => {
  if (hasEdits()) event.preventDefault();
});
