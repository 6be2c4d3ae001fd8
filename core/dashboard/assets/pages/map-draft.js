// The model map as data, and the checks made before it is sent. The gateway checks again.

export const MAX_ROWS = 200;
export const MAX_CHARACTERS = 200;

/**
 * Reads `alias=target,…,*=fallback`. The fallback is a row too, whose alias is `*`.
 * @param {string} text
 */
export function parseMap(text) {
  /** @type {ModelMap} */
  const map = { rows: [], fallback: { alias: "*", target: "" } };
  for (const pair of text.split(",").filter((part) => part.includes("="))) {
    const at = pair.indexOf("=");
    const row = { alias: pair.slice(0, at).trim(), target: pair.slice(at + 1).trim() };
    if (row.alias === "*") map.fallback = row;
    else map.rows.push(row);
  }
  return map;
}

/**
 * A name as the gateway compares it: without case and without trailing `[…]` groups.
 * @param {string} name
 */
export const normalize = (name) => name.trim().replace(/(\s*\[[^[\]]*\])+$/, "").toLowerCase();

/** @param {Row} row */
export const isBlank = (row) => !row.isRemoved && !row.alias.trim() && !row.target.trim();

/**
 * The rows that a save sends: one left wholly blank is not a mistake.
 * @param {ModelMap} map
 */
export const filledRows = (map) => map.rows.filter((row) => !row.isRemoved && !isBlank(row));

/** @param {ModelMap} map */
export function toRequest(map) {
  const entries = filledRows(map).map(({ alias, target }) => ({ alias: alias.trim(), target: target.trim() }));
  return { entries, fallback: map.fallback.target.trim() };
}

/** @type {(a: ModelMap, b: ModelMap) => boolean} */
export const sameMap = (a, b) => JSON.stringify(toRequest(a)) === JSON.stringify(toRequest(b));

/** @type {(map: ModelMap, row: Row) => boolean} */
export function holdsRow(map, row) {
  const rows = [...map.rows, map.fallback];
  return rows.some(({ alias, target }) => alias === row.alias.trim() && target === row.target.trim());
}

/**
 * Sets each row's `errors`, which maps a field to the key of a message. True if there are none.
 * @type {(map: ModelMap, targets: string[]) => boolean}
 */
export function check(map, targets) {
  const seen = new Set();
  for (const row of map.rows) row.errors = {};
  for (const row of filledRows(map)) {
    row.errors = { alias: aliasError(row.alias.trim(), seen), target: targetError(row.target.trim(), targets) };
    seen.add(normalize(row.alias));
  }
  const fallback = map.fallback.target.trim();
  map.fallback.errors = { target: fallback && targetError(fallback, targets) };
  return [...map.rows, map.fallback].every(({ errors }) => !errors?.alias && !errors?.target);
}

/** @type {(alias: string, seen: Set<string>) => string | null} */
function aliasError(alias, seen) {
  if ([...alias].length > MAX_CHARACTERS) return "invalid.long";
  if (!normalize(alias)) return "invalid.noAlias";
  if (/[,=*]/.test(alias)) return "invalid.reserved";
  return seen.has(normalize(alias)) ? "invalid.duplicate" : null;
}

/** @type {(target: string, targets: string[]) => string | null} */
function targetError(target, targets) {
  if (!target) return "invalid.noTarget";
  if ([...target].length > MAX_CHARACTERS) return "invalid.long";
  const listed = targets.some((name) => name.toLowerCase() === target.toLowerCase());
  return listed || targets.length === 0 ? null : "invalid.unlisted";
}
