// Signs in, picks the page that the address names and keeps it fresh.

import { byId, setText } from "./dom.js";
import { language, setLanguage, t, translatePage } from "./i18n.js";
import * as map from "./pages/map.js";
import * as overview from "./pages/overview.js";
import * as runs from "./pages/runs.js";
import { drawProblem, noteLoad, watch } from "./pulse.js";
import { adminKey } from "./storage.js";
import { applyTheme, toggleTheme } from "./theme.js";

/** @type {Record<string, Page>} */
const PAGES = { overview, runs, map };

const keyField = byId("key", HTMLInputElement);
const languageField = byId("language", HTMLSelectElement);

let shown = "";
let timer = 0;
let latestRefresh = 0;
/** The pages have been emptied, so the document must be loaded again before it shows any of them. */
let isClosed = false;

function route() {
  const [, name, ...path] = location.hash.split("/");
  return { name: Object.hasOwn(PAGES, name) ? name : "overview", path };
}

/** Signs in with the token of the link that the gateway printed, and takes it out of the address and the history. */
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  adminKey.set(token);
  history.replaceState(null, "", location.pathname + location.search);
}

/** The page changes at once, whether or not the gateway answers. */
function navigate() {
  takeToken();
  if (isClosed) {
    if (adminKey.get()) location.reload();
    return;
  }
  const { name, path } = route();
  PAGES[name].enter?.(path);
  if (shown && shown !== "sign-in") show(name);
  refresh();
}

async function refresh() {
  clearTimeout(timer);
  const ticket = ++latestRefresh;
  if (isClosed) return location.reload();
  const { name } = route();
  const page = PAGES[name];
  const askedAt = Date.now();
  const error = await page.load().then(() => null, (failure) => failure);
  if (ticket !== latestRefresh) return;
  noteLoad(name, askedAt, error);
  if (error?.needsKey) return askForKey(error);
  if (!error || shown !== "sign-in") show(name);
  if (!document.hidden) timer = setTimeout(refresh, page.POLL_MS);
}

/** @param {string} name */
function show(name) {
  if (name !== shown) {
    PAGES[shown]?.leave?.();
    scrollTo(0, 0);
  }
  shown = name;
  for (const id of [...Object.keys(PAGES), "sign-in"]) byId(id).hidden = id !== name;
  for (const link of byId("nav").querySelectorAll("a")) link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  byId("nav").hidden = name === "sign-in";
  byId("sign-out").hidden = name === "sign-in" || !adminKey.get();
  document.title = name === "sign-in" ? "toolgate" : `${t(`${name}.title`)} · toolgate`;
  drawProblem(name);
  PAGES[name]?.draw();
}

/** Takes all that was read with the key out of the document. It needs no answer from the gateway. */
function closePages() {
  map.discard();
  setText(byId("key-error"), "");
  show("sign-in");
  for (const name of Object.keys(PAGES)) byId(name).replaceChildren();
  isClosed = true;
  clearTimeout(timer);
  latestRefresh++;
}

/** @param {import("./api.js").ApiError} error */
function askForKey(error) {
  const refusal = error.status === 403 ? t("signIn.notAdmin") : t("signIn.wrong");
  byId("key-error").textContent = adminKey.get() ? refusal : "";
  adminKey.set(null);
  show("sign-in");
  keyField.focus();
}

byId("sign-in").addEventListener("submit", async (event) => {
  event.preventDefault();
  adminKey.set(keyField.value.trim());
  keyField.value = "";
  await refresh();
  // The form has gone, and with it the keyboard's place.
  if (shown !== "sign-in") document.querySelector("a")?.focus();
});

byId("sign-out").addEventListener("click", () => {
  if (map.hasEdits() && !confirm(t("map.leave"))) return;
  adminKey.set(null);
  closePages();
  keyField.focus();
});

// Back and Forward can bring a document back as it was left, though the user has signed out since in a later one.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  closePages();
  location.reload();
});

languageField.addEventListener("change", () => {
  setLanguage(languageField.value);
  translatePage();
  if (shown) show(shown);
});

byId("theme").addEventListener("click", toggleTheme);
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () => document.hidden || shown === "sign-in" || refresh());

languageField.value = language;
applyTheme();
translatePage();
// A page puts its reader back itself, once it has its rows.
history.scrollRestoration = "manual";
navigate();
watch(async () => shown === "sign-in" || refresh());
