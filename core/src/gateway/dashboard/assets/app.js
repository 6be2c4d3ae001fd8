// Signs in, picks the page that the address names and keeps it fresh.
//
// A page exports `load(path)`, which fetches, `draw()`, which shows what was fetched, and `POLL_MS`.

import { byId, setText } from "./dom.js";
import { describe, language, setLanguage, t, translatePage } from "./i18n.js";
import * as map from "./pages/map.js";
import * as overview from "./pages/overview.js";
import * as runs from "./pages/runs.js";
import { adminKey } from "./storage.js";
import { applyTheme, toggleTheme } from "./theme.js";

const PAGES = new Map(Object.entries({ overview, runs, map }));

let shown = null;
let timer;
let latestRefresh = 0;

function route() {
  const [, name, ...path] = location.hash.split("/");
  return { name: PAGES.has(name) ? name : "overview", path };
}

async function refresh() {
  clearTimeout(timer);
  const ticket = ++latestRefresh;
  const { name, path } = route();
  const page = PAGES.get(name);
  const error = await page.load(path).then(() => null, (error) => error);
  if (ticket !== latestRefresh) return;
  if (error?.needsKey) return askForKey(error);
  byId("problem").hidden = !error;
  if (error) {
    setText(byId("problem"), describe(error));
  } else {
    show(name);
    page.draw();
  }
  if (!document.hidden) timer = setTimeout(refresh, page.POLL_MS);
}

function show(name) {
  shown = name;
  for (const id of [...PAGES.keys(), "sign-in"]) byId(id).hidden = id !== name;
  for (const link of byId("nav").children) link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  byId("nav").hidden = name === "sign-in";
  byId("sign-out").hidden = !adminKey.get();
  document.title = PAGES.has(name) ? `${t(`${name}.title`)} · toolgate` : "toolgate";
}

function askForKey(error) {
  const refusal = error.status === 403 ? t("signIn.notAdmin") : t("signIn.wrong");
  byId("key-error").textContent = adminKey.get() ? refusal : "";
  byId("problem").hidden = true;
  adminKey.set(null);
  show("sign-in");
  byId("key").focus();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  adminKey.set(byId("key").value.trim());
  event.target.reset();
  refresh();
});

byId("sign-out").addEventListener("click", () => {
  adminKey.set(null);
  // Reloading also drops everything that was read with the key.
  location.reload();
});

byId("language").addEventListener("change", (event) => {
  setLanguage(event.target.value);
  translatePage();
  PAGES.get(shown)?.draw();
});

byId("theme").addEventListener("click", toggleTheme);
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", () => document.hidden || shown === "sign-in" || refresh());

byId("language").value = language;
applyTheme();
translatePage();
refresh();
