// Marks what differs between two texts.

import { el } from "../dom.js";

/** Past this many pairs of tokens, all between the common start and end is marked. */
const MAX_PAIRS = 4_000_000;

/** @param {string} text */
const tokens = (text) => text.match(/[\p{L}\p{N}_]+|[^]/gu) ?? [];

/**
 * Both texts as nodes, with what the first has lost and what the second has gained marked.
 * @param {string} before
 * @param {string} after
 */
export function difference(before, after) {
  const [old, next] = [tokens(before), tokens(after)];
  const [keptOld, keptNext] = common(old, next);
  return [marked(old, keptOld, "del"), marked(next, keptNext, "ins")];
}

/**
 * The places in each list of their longest common subsequence.
 * @type {(old: string[], next: string[]) => Set<number>[]}
 */
function common(old, next) {
  const kept = [new Set(), new Set()];
  /** @type {(i: number, j: number) => void} */
  const keep = (i, j) => [i, j].forEach((at, side) => kept[side].add(at));
  let [start, rows, columns] = [0, old.length, next.length];
  for (; start < Math.min(rows, columns) && old[start] === next[start]; start++) keep(start, start);
  while (start < Math.min(rows, columns) && old[rows - 1] === next[columns - 1]) keep(--rows, --columns);
  if ((rows - start) * (columns - start) > MAX_PAIRS) return kept;

  const lengths = Array.from({ length: rows - start + 1 }, () => new Uint16Array(columns - start + 1));
  /** @type {(i: number, j: number) => number} */
  const longest = (i, j) => lengths[i - start][j - start];
  for (let i = rows - 1; i >= start; i--) {
    for (let j = columns - 1; j >= start; j--) {
      const skipping = Math.max(longest(i + 1, j), longest(i, j + 1));
      lengths[i - start][j - start] = old[i] === next[j] ? longest(i + 1, j + 1) + 1 : skipping;
    }
  }
  for (let [i, j] = [start, start]; i < rows && j < columns;) {
    if (old[i] === next[j]) keep(i++, j++);
    else if (longest(i + 1, j) >= longest(i, j + 1)) i++;
    else j++;
  }
  return kept;
}

/** @type {(all: string[], kept: Set<number>, tag: "del" | "ins") => (Node | string)[]} */
function marked(all, kept, tag) {
  /** @type {{ isKept: boolean, text: string }[]} */
  const stretches = [];
  all.forEach((token, at) => {
    const last = stretches.at(-1);
    if (last?.isKept === kept.has(at)) last.text += token;
    else stretches.push({ isKept: kept.has(at), text: token });
  });
  return stretches.map(({ isKept, text }) => (isKept ? text : el(tag, {}, text)));
}
