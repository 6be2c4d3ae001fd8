// What the browser remembers. Where site data is blocked, values last until the page is left.

/**
 * @param {"localStorage" | "sessionStorage"} area
 * @param {string} name
 */
function remembered(area, name) {
  /**
   * Used only where site data is blocked. Otherwise another page of this tab may have changed the value.
   * @type {string | null}
   */
  let unstored = null;
  return {
    get() {
      try {
        return window[area].getItem(name) ?? unstored;
      } catch {
        return unstored;
      }
    },
    /** @param {string | null} next */
    set(next) {
      unstored = null;
      try {
        if (next === null) window[area].removeItem(name);
        else window[area].setItem(name, next);
      } catch {
        unstored = next;
      }
    },
  };
}

// The key goes when the tab closes. It is never a cookie, so no other site can make the browser send it.
export const adminKey = remembered("sessionStorage", "toolgate.key");
export const chosenLanguage = remembered("localStorage", "toolgate.language");
export const chosenTheme = remembered("localStorage", "toolgate.theme");
