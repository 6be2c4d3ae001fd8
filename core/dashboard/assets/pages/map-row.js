// One row of the model map's form.

import { el, fill, icon, setText } from "../dom.js";
import { t } from "../i18n.js";
import { MAX_CHARACTERS } from "./map-draft.js";

/** @type {Field[]} */
const FIELDS = ["alias", "target"];
/** @type {Partial<HTMLInputElement>} */
const TEXT_FIELD = { type: "text", spellcheck: false, autocomplete: "off", autocapitalize: "none" };

let rowsMade = 0;

/** @param {string} origin */
export const originBadge = (origin) => el(`span.badge.${origin}`, {}, t(`origin.${origin}`));

/**
 * Edits `row` in place. The one that is not removable is the fallback, whose alias is fixed.
 * @param {Row} row
 * @param {string[]} targets
 * @param {() => void} onEdit
 * @param {boolean} isRemovable
 */
export function rowView(row, targets, onEdit, isRemovable) {
  const alias = isRemovable ? el("input", { ...TEXT_FIELD, value: row.alias, ariaLabel: t("map.alias") }) : undefined;
  const target = targetField(row.target, targets, isRemovable ? t("map.choose") : t("map.noFallback"));
  target.ariaLabel = isRemovable ? t("map.target") : t("map.fallback");
  const fields = { alias, target };

  const origin = el("span.origin");
  const error = el("p.error", { id: `row-error-${rowsMade++}` });
  for (const key of FIELDS) {
    const field = fields[key];
    if (!field) continue;
    field.name = key;
    field.setAttribute("aria-describedby", error.id);
    field.addEventListener(field.matches("select") ? "change" : "input", () => {
      row[key] = field.value;
      row.refusals = {};
      onEdit();
    });
  }

  // A removed row stays in its place until the save, so nothing moves and it can be had back.
  /** @param {boolean} isRemoved */
  const setRemoved = (isRemoved) => {
    row.isRemoved = isRemoved;
    onEdit();
    (isRemoved ? undo : remove).focus({ preventScroll: true });
  };
  const title = t("map.remove");
  const remove = el("button.quiet.square.remove", { type: "button", title, ariaLabel: title, onclick: () => setRemoved(true) }, icon("remove"));
  const undo = el("button.undo", { type: "button", onclick: () => setRemoved(false) }, t("map.undo"));
  const name = alias ?? el("strong", {}, t("map.fallback"));
  const element = el("div.row", {}, name, icon("arrow"), target, origin, undo, isRemovable ? remove : "", error);

  /** @type {(originName: string | null, isUnlisted: boolean, isReadOnly: boolean) => void} */
  function update(originName, isUnlisted, isReadOnly) {
    const isRemoved = Boolean(row.isRemoved);
    element.classList.toggle("removed", isRemoved);
    [origin.hidden, undo.hidden, remove.disabled] = [isRemoved, !isRemoved, isRemoved];
    fill(origin, originName, (shown) => (shown ? [originBadge(shown)] : []));
    for (const each of FIELDS) {
      const field = fields[each];
      if (!field) continue;
      Object.assign(field, { disabled: isRemoved, ariaInvalid: problem(row, each) ? "true" : null });
      setReadOnly(field, isReadOnly);
    }
    const notes = [problem(row, "alias"), problem(row, "target") ?? (isUnlisted ? t("invalid.unlisted") : "")];
    setText(error, notes.filter(Boolean).join(" "));
  }
  return { element, fields, update };
}

/**
 * A disabled field would lose the focus. A select cannot be read-only, so it is left no other choice.
 * @param {HTMLInputElement | HTMLSelectElement} field
 * @param {boolean} isReadOnly
 */
function setReadOnly(field, isReadOnly) {
  if (Boolean(field.ariaReadOnly) === isReadOnly) return;
  field.ariaReadOnly = isReadOnly ? "true" : null;
  if (field instanceof HTMLInputElement) field.readOnly = isReadOnly;
  else for (const option of field.options) option.disabled = isReadOnly && !option.selected;
}

/**
 * What the page found wrong with a field, else what the gateway said of it.
 * @param {Row} row
 * @param {Field} field
 */
function problem(row, field) {
  const key = row.errors?.[field];
  return key ? t(key, { count: MAX_CHARACTERS }) : row.refusals?.[field];
}

/**
 * A choice among the upstream's models, or free text while their list cannot be had.
 * @param {string} value
 * @param {string[]} targets
 * @param {string} blank
 */
function targetField(value, targets, blank) {
  if (targets.length === 0) return el("input", { ...TEXT_FIELD, value, placeholder: blank });
  const names = !value || targets.includes(value) ? targets : [value, ...targets];
  const options = names.map((name) => new Option(name, name, false, name === value));
  return el("select", {}, new Option(blank, ""), ...options);
}
