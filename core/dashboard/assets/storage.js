// What the browser remembers. Where site data is blocked, values last until the page is left.

/**
 * @param {"localStorage" | "sessionStorage"} area
 * @param {string} name
 */
function remembered(area, name) {
  /** @type {string | null} */
  let value = null;
  try {
    value = window[area].getItem(name);
  } catch {
    // Blocked: nothing was remembered.
  }
  return {
    get: () => value,
    /** @param {string | null} next */
    set(next) {
      value = next;
      try {
        if (next === null) window[area].removeItem(name);
        else window[area].setItem(name, next);
      } catch {
        // Blocked or full: `value` still has it.
      }
    },
  };
}

// The key goes when the tab closes. It is never a cookie, so no other site can make the browser send it.
export const adminKey = remembered("sessionStorage", "toolgate.key");
export const chosenLanguage = remembered("localStorage", "toolgate.language");
export const chosenTheme = remembered("localStorage", "toolgate.theme");
