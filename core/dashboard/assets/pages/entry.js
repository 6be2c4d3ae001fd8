// One line of a timeline, with the texts behind it.

import { el, icon } from "../dom.js";
import { clock, known, t } from "../i18n.js";
import { difference } from "./difference.js";

/** A longer text is shown only when it is opened. */
const SHORT_CHARACTERS = 600;

/** @param {Entry} entry */
export function entryView({ at_ms, kind, text, details = [] }) {
  const [written, delivered] = ["written", "delivered"].map((name) => details.find(({ part }) => part === name));
  const [before, after] = written && delivered ? difference(written.text, delivered.text) : [];
  /** @type {Record<string, (Node | string)[] | undefined>} */
  const marked = { written: before, delivered: after };
  const item = el("li", {},
    el("span.marker", {}, icon(kind)),
    el("strong", {}, t(`kind.${kind}`)),
    el("div.explained", {},
      el("p", {}, kind === "cut" ? [text, known(`cut.${text}`)].filter(Boolean).join(": ") : text),
      ...(kind === "repair" ? explainRepairs(text) : []),
      ...details.map((detail) => detailView(detail, marked[detail.part] ?? [detail.text]))),
    el("time", { dateTime: new Date(at_ms).toISOString() }, clock(at_ms)));
  item.dataset.kind = kind;
  return item;
}

/** @param {string} text A tool's name, and then the names that logs and metrics use for its repairs. */
function explainRepairs(text) {
  const sentences = text.slice(text.lastIndexOf(": ") + 2).split(",").map((name) => known(`repair.${name}`));
  return sentences.filter(Boolean).map((sentence) => el("p.muted", {}, sentence));
}

/** @type {(detail: Detail, content: (Node | string)[]) => HTMLElement} */
function detailView({ part, text, trimmed }, content) {
  const view = el("details", { open: part !== "full" && text.length <= SHORT_CHARACTERS },
    el("summary", {}, t(`detail.${part}`)),
    el("pre", {}, ...content),
    trimmed ? el("p.warning", {}, t("detail.trimmed", { count: trimmed })) : "");
  view.dataset.part = part;
  return view;
}
