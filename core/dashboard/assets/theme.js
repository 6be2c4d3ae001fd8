// Light or dark: the system's choice, unless the user has picked the other one.

import { chosenTheme } from "./storage.js";

export function applyTheme() {
  document.documentElement.style.colorScheme = chosenTheme.get() ?? "";
}

export function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (chosenTheme.get() ?? system) === "dark" ? "light" : "dark";
  chosenTheme.set(next === system ? null : next);
  applyTheme();
}
