// Two texts side by side, with the lines that differ marked.

import { element, visible } from "../../common/elements.js";

const MAX_COMPARISONS = 1_000_000;
const CONTEXT = 2;

/**
 * For each line of either text, whether the other lacks it, by their longest common subsequence.
 * @param {string[]} one
 * @param {string[]} other
 */
function changedLines(one, other) {
  if (one.length * other.length > MAX_COMPARISONS) {
    return [[one, other], [other, one]].map(([own, others]) => {
      const known = new Set(others);
      return own.map((line) => !known.has(line));
    });
  }
  const common = Array.from({ length: one.length + 1 }, () => new Uint32Array(other.length + 1));
  for (let i = one.length - 1; i >= 0; i--) {
    for (let j = other.length - 1; j >= 0; j--) {
      common[i][j] = one[i] === other[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const changed = [one.map(() => true), other.map(() => true)];
  for (let i = 0, j = 0; i < one.length && j < other.length; ) {
    if (one[i] === other[j]) changed[0][i++] = changed[1][j++] = false;
    else if (common[i + 1][j] >= common[i][j + 1]) i++;
    else j++;
  }
  return changed;
}

/**
 * The two sides. Lines far from any change are left out, and null is a value that is absent.
 * @param {unknown} before
 * @param {unknown} after
 */
export function sideBySide(before, after) {
  const sides = [before, after].map((value) =>
    (value === null ? [] : (typeof value === "string" ? value || '""' : JSON.stringify(value, null, 2)).split("\n")));
  if (sides.every((lines) => lines.at(-1) === "")) for (const lines of sides) lines.pop();
  const changed = changedLines(sides[0], sides[1]);
  // Where one side lacks lines, the other's change is beside these.
  const nearOf = (/** @type {boolean[]} */ own, /** @type {boolean[]} */ others) => {
    const gaps = new Set();
    let common = 0;
    for (const isChanged of others) if (isChanged) gaps.add(common); else common += 1;
    common = 0;
    const marks = own.map((isChanged) => isChanged || gaps.has(common++) || gaps.has(common));
    return (/** @type {number} */ index) => marks.slice(Math.max(index - CONTEXT, 0), index + CONTEXT + 1).includes(true);
  };
  return sides.map((lines, side) => {
    if (!lines.length) return element("span.quiet", {}, "absent");
    const isNear = nearOf(changed[side], changed[1 - side]);
    return element("div.lines.changes", {}, lines.map((line, index) => {
      if (!isNear(index)) return (index === 0 || isNear(index - 1)) && element("div.quiet", {}, "⋯");
      return element(changed[side][index] ? ["del", "ins"][side] : "div", {}, document.createTextNode(visible(line, "\t") || " "));
    }));
  });
}
