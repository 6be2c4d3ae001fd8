// Messages, numbers and times in the user's language.

import en from "./locales/en.js";
import ru from "./locales/ru.js";
import zh from "./locales/zh.js";
import { chosenLanguage } from "./storage.js";

const LOCALES = new Map(Object.entries({ en, ru, zh }));

export let language = [chosenLanguage.get(), ...navigator.languages, "en"]
  .map((tag) => tag?.split("-")[0])
  .find((code) => LOCALES.has(code));

export function setLanguage(code) {
  language = code;
  chosenLanguage.set(code);
}

/** The message `key` with its `{placeholders}` filled. `values.count` selects a plural form. */
export function t(key, values = {}) {
  const entry = LOCALES.get(language)[key] ?? key;
  const message = typeof entry === "string" ? entry : entry[new Intl.PluralRules(language).select(values.count)];
  return message.replace(/\{(\w+)\}/g, (_, name) => (name === "count" ? number(values.count) : values[name]));
}

/** Fills in the messages that index.html names. */
export function translatePage() {
  document.documentElement.lang = language;
  for (const element of document.querySelectorAll("[data-text]")) {
    element.textContent = t(element.dataset.text);
  }
  for (const element of document.querySelectorAll("[data-label]")) {
    element.ariaLabel = t(element.dataset.label);
    if (element.matches("button, a")) element.title = element.ariaLabel;
  }
}

export const number = (value) => value.toLocaleString(language);

export function clock(ms, timeStyle = "medium") {
  return new Date(ms).toLocaleTimeString(language, { timeStyle, hourCycle: "h23" });
}

export function ago(ms) {
  const minutes = Math.floor((Date.now() - ms) / 60_000);
  if (minutes < 1) return t("time.now");
  const format = new Intl.RelativeTimeFormat(language, { style: "short" });
  if (minutes < 60) return format.format(-minutes, "minute");
  const hours = Math.floor(minutes / 60);
  return hours < 24 ? format.format(-hours, "hour") : format.format(-Math.floor(hours / 24), "day");
}

/** A failed request in words. */
export function describe(error) {
  return error.status === 0 ? t("problem.offline") : t("problem.other", { message: error.message });
}
