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
 * Edits `row` in place. A row with no `onRemove` is the fallback, whose alias is fixed.
 * @param {Row} row
 * @param {string[]} targets
 * @param {() => void} onEdit
 * @param {() => void} [onRemove]
 */
export function rowView(row, targets, onEdit, onRemove) {
  const alias = onRemove && el("input", { ...TEXT_FIELD, value: row.alias, ariaLabel: t("map.alias") });
  const target = targetField(row.target, targets, onRemove ? t("map.choose") : t("map.noFallback"));
  target.ariaLabel = onRemove ? t("map.target") : t("map.fallback");
  const fields = { alias, target };

  const origin = el("span.origin");
  const error = el("p.error", { id: `row-error-${rowsMade++}` });
  for (const name of FIELDS) {
    const field = fields[name];
    if (!field) continue;
    field.name = name;
    field.setAttribute("aria-describedby", error.id);
    field.addEventListener(field.matches("select") ? "change" : "input", () => {
      row[name] = field.value;
      row.refusals = {};
      onEdit();
    });
  }

  const element = el("div.row", {}, alias ?? el("strong", {}, t("map.fallback")), icon("arrow"), target, origin, error);
  if (onRemove) {
    const title = t("map.remove");
    origin.after(el("button.quiet.square", { type: "button", title, ariaLabel: title, onclick: onRemove }, icon("remove")));
  }

  /** @param {string | null} originName */
  function update(originName) {
    fill(origin, originName, (name) => (name ? [originBadge(name)] : []));
    for (const name of FIELDS) {
      if (fields[name]) fields[name].ariaInvalid = problem(row, name) ? "true" : null;
    }
    setText(error, FIELDS.map((name) => problem(row, name)).filter(Boolean).join(" "));
  }
  return { element, fields, update };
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
