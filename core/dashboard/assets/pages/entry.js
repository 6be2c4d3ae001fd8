// One line of a timeline, with the texts behind it.

import { el, icon } from "../dom.js";
import { clock, known, t } from "../i18n.js";

/** A longer text is shown only when it is opened. */
const SHORT_CHARACTERS = 600;

/** @param {Entry} entry */
export function entryView({ at_ms, kind, text, details = [], difference }) {
  const item = el("li", {},
    el("span.marker", {}, icon(kind)),
    el("strong", {}, t(`kind.${kind}`)),
    el("div.explained", {},
      el("p", {}, kind === "cut" ? [text, known(`cut.${text}`)].filter(Boolean).join(": ") : text),
      ...(kind === "repair" ? explainRepairs(text) : []),
      ...(difference ? differenceView(difference) : []),
      ...details.map((detail) => detailView(detail, !difference))),
    el("time", { dateTime: new Date(at_ms).toISOString() }, clock(at_ms)));
  item.dataset.kind = kind;
  return item;
}

/** @param {string} text A tool's name, and then the names that logs and metrics use for its repairs. */
function explainRepairs(text) {
  const sentences = text.slice(text.lastIndexOf(": ") + 2).split(",").map((name) => known(`repair.${name}`));
  return sentences.filter(Boolean).map((sentence) => el("p.muted", {}, sentence));
}

/**
 * The places where a repair has changed a call's arguments.
 * @param {Piece[]} pieces
 */
function differenceView(pieces) {
  const count = pieces.at(-1)?.unmarked;
  const view = el("pre.difference", {}, ...pieces.map(pieceView));
  return count ? [view, el("p.muted", {}, t("detail.unmarked", { count }))] : [view];
}

/** @param {Piece} piece */
function pieceView({ same = "", removed, added, skipped }) {
  // A raw line break or tab would be marked with nothing to see.
  if (removed) return el("del", {}, removed.replaceAll("\n", "↵").replaceAll("\r", "␍").replaceAll("\t", "⇥"));
  if (added) return el("ins", {}, added);
  return skipped ? el("span.skipped", {}, t("detail.skipped", { count: skipped })) : same;
}

/** @type {(detail: Detail, mayStartOpen: boolean) => HTMLElement} */
function detailView({ part, text, trimmed }, mayStartOpen) {
  const view = el("details", { open: mayStartOpen && part !== "full" && text.length <= SHORT_CHARACTERS },
    el("summary", {}, t(`detail.${part}`)),
    el("pre", {}, text),
    trimmed ? el("p.warning", {}, t("detail.trimmed", { count: trimmed })) : "");
  view.dataset.part = part;
  return view;
}
