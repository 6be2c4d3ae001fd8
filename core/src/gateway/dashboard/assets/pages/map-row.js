// One row of the model map's form.

import { el, fill, icon, setText } from "../dom.js";
import { t } from "../i18n.js";
import { MAX_CHARACTERS } from "./map-draft.js";

const TEXT_FIELD = { type: "text", spellcheck: false, autocomplete: "off", autocapitalize: "none" };

let rowsMade = 0;

export const originBadge = (origin) => el(`span.badge.${origin}`, {}, t(`origin.${origin}`));

/** Edits `row` in place. A row with no `onRemove` is the fallback, whose alias is fixed. */
export function rowView(row, targets, { onEdit, onRemove }) {
  const fields = { target: targetField(row.target, targets, onRemove ? t("map.choose") : t("map.noFallback")) };
  fields.target.ariaLabel = onRemove ? t("map.target") : t("map.fallback");
  if (onRemove) fields.alias = el("input", { ...TEXT_FIELD, value: row.alias, ariaLabel: t("map.alias") });

  const origin = el("span.origin");
  const error = el("p.error", { id: `row-error-${rowsMade++}` });
  for (const [name, field] of Object.entries(fields)) {
    field.name = name;
    field.setAttribute("aria-describedby", error.id);
    field.addEventListener(field.matches("select") ? "change" : "input", () => {
      row[name] = field.value;
      row.refusals = null;
      onEdit();
    });
  }

  const alias = fields.alias ?? el("strong", {}, t("map.fallback"));
  const element = el("div.row", {}, alias, icon("arrow"), fields.target, origin, error);
  if (onRemove) {
    const label = t("map.remove");
    const button = { type: "button", title: label, ariaLabel: label, onclick: onRemove };
    origin.after(el("button.quiet.square", button, icon("remove")));
  }

  function update(originName) {
    fill(origin, originName, (name) => (name ? [originBadge(name)] : []));
    for (const [name, field] of Object.entries(fields)) field.ariaInvalid = problem(row, name) ? "true" : null;
    setText(error, [problem(row, "alias"), problem(row, "target")].filter(Boolean).join(" "));
  }
  return { element, fields, update };
}

/** What the page found wrong with a field, else what the gateway said of it. */
function problem(row, field) {
  const key = row.errors?.[field];
  return key ? t(key, { count: MAX_CHARACTERS }) : row.refusals?.[field];
}

/** A choice among the upstream's models, or free text while their list cannot be had. */
function targetField(value, targets, blank) {
  if (targets.length === 0) return el("input", { ...TEXT_FIELD, value, placeholder: blank });
  const names = !value || targets.includes(value) ? targets : [value, ...targets];
  const options = names.map((name) => new Option(name, name, false, name === value));
  return el("select", {}, new Option(blank, ""), ...options);
}
