// Signs in, picks the page that the address names and keeps it fresh.

import { byId, setText } from "./dom.js";
import { describe, language, setLanguage, t, translatePage } from "./i18n.js";
import * as map from "./pages/map.js";
import * as overview from "./pages/overview.js";
import * as runs from "./pages/runs.js";
import { adminKey } from "./storage.js";
import { applyTheme, toggleTheme } from "./theme.js";

/** @type {Record<string, Page>} */
const PAGES = { overview, runs, map };

const keyField = byId("key", HTMLInputElement);
const languageField = byId("language", HTMLSelectElement);

let shown = "";
let timer = 0;
let latestRefresh = 0;

function route() {
  const [, name, ...path] = location.hash.split("/");
  return { name: Object.hasOwn(PAGES, name) ? name : "overview", path };
}

async function refresh() {
  clearTimeout(timer);
  const ticket = ++latestRefresh;
  const { name, path } = route();
  const page = PAGES[name];
  const error = await page.load(path).then(() => null, (failure) => failure);
  if (ticket !== latestRefresh) return;
  if (error?.needsKey) return askForKey(error);
  byId("problem").hidden = !error;
  if (error) {
    setText(byId("problem"), describe(error));
  } else {
    show(name);
  }
  if (!document.hidden) timer = setTimeout(refresh, page.POLL_MS);
}

/** @param {string} name */
function show(name) {
  if (name !== shown) scrollTo(0, 0);
  shown = name;
  for (const id of [...Object.keys(PAGES), "sign-in"]) byId(id).hidden = id !== name;
  for (const link of byId("nav").querySelectorAll("a")) link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  byId("nav").hidden = name === "sign-in";
  byId("sign-out").hidden = !adminKey.get();
  document.title = name === "sign-in" ? "toolgate" : `${t(`${name}.title`)} · toolgate`;
  PAGES[name]?.draw();
}

/** @param {import("./api.js").ApiError} error */
function askForKey(error) {
  const refusal = error.status === 403 ? t("signIn.notAdmin") : t("signIn.wrong");
  byId("key-error").textContent = adminKey.get() ? refusal : "";
  byId("problem").hidden = true;
  adminKey.set(null);
  show("sign-in");
  keyField.focus();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  adminKey.set(keyField.value.trim());
  keyField.value = "";
  refresh();
});

byId("sign-out").addEventListener("click", () => {
  adminKey.set(null);
  // Reloading also drops everything that was read with the key.
  location.reload();
});

languageField.addEventListener("change", () => {
  setLanguage(languageField.value);
  translatePage();
  if (shown) show(shown);
});

byId("theme").addEventListener("click", toggleTheme);
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", () => document.hidden || shown === "sign-in" || refresh());

languageField.value = language;
applyTheme();
translatePage();
refresh();
