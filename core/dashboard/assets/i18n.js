// Messages, numbers and times in the user's language.

import en from "./locales/en.js";
import ru from "./locales/ru.js";
import zh from "./locales/zh.js";
import { chosenLanguage } from "./storage.js";

/** @type {Record<string, Locale>} */
const LOCALES = { en, ru, zh };

export let language = [chosenLanguage.get() ?? "", ...navigator.languages]
  .map((tag) => tag.split("-")[0])
  .find((code) => Object.hasOwn(LOCALES, code)) ?? "en";

/** @param {string} code */
export function setLanguage(code) {
  language = code;
  chosenLanguage.set(code);
}

/**
 * The message `key` with its `{placeholders}` filled. `values.count` selects a plural form.
 * @param {string} key
 * @param {Record<string, string | number>} values
 */
export function t(key, values = {}) {
  const entry = LOCALES[language][key] ?? key;
  const message = typeof entry === "string" ? entry : entry[new Intl.PluralRules(language).select(Number(values.count))];
  return (message ?? key).replace(/\{(\w+)\}/g, (_, name) => values[name].toLocaleString(language));
}

/**
 * The message `key` with elements in its placeholders.
 * @param {string} key
 * @param {Record<string, Node>} nodes
 */
export function withNodes(key, nodes) {
  const kept = Object.fromEntries(Object.keys(nodes).map((name) => [name, `{${name}}`]));
  return t(key, kept).split(/\{(\w+)\}/).map((part, at) => (at % 2 ? nodes[part] : new Text(part)));
}

/**
 * The message for a name that the gateway gave, or nothing if it has none.
 * @param {string} key
 */
export const known = (key) => (Object.hasOwn(en, key) ? t(key) : "");

/** Fills in the messages that index.html names. */
export function translatePage() {
  document.documentElement.lang = language;
  for (const element of document.querySelectorAll("[data-text]")) {
    element.textContent = t(element.getAttribute("data-text") ?? "");
  }
  for (const element of document.querySelectorAll("[data-label]")) {
    element.ariaLabel = t(element.getAttribute("data-label") ?? "");
    if (element.matches("button, a")) element.setAttribute("title", element.ariaLabel);
    if (element.matches("input")) element.setAttribute("placeholder", element.ariaLabel);
  }
}

/** @param {number} value */
export const number = (value) => value.toLocaleString(language);

/**
 * @param {number} ms
 * @param {"short" | "medium"} timeStyle
 */
export function clock(ms, timeStyle = "medium") {
  return new Date(ms).toLocaleTimeString(language, { timeStyle, hourCycle: "h23" });
}

/** @param {number} ms */
export const date = (ms) => new Date(ms).toLocaleDateString(language, { dateStyle: "medium" });

/**
 * The time, with its date unless that is today.
 * @param {number} ms
 */
export const moment = (ms) => (date(ms) === date(Date.now()) ? clock(ms) : `${date(ms)} ${clock(ms)}`);

/** @param {number} ms */
export function ago(ms) {
  const minutes = Math.floor((Date.now() - ms) / 60_000);
  if (minutes < 1) return t("time.now");
  const format = new Intl.RelativeTimeFormat(language, { style: "short" });
  if (minutes < 60) return format.format(-minutes, "minute");
  const hours = Math.floor(minutes / 60);
  return hours < 24 ? format.format(-hours, "hour") : format.format(-Math.floor(hours / 24), "day");
}

/**
 * A failed request in words.
 * @param {import("./api.js").ApiError} error
 */
export function describe(error) {
  return error.status === 0 ? t("problem.offline") : t("problem.other", { message: error.message });
}
