// Labels for the items of a loop, which Argo names `step(index:value)`, and whose values often begin alike.

/** @import { GraphNode } from "./node.js" */

const ITEM = /^([^(]+)\((\d+):(.*)\)$/s;
const FITS = 16; // Characters in a box.

/**
 * The step of which a node is an item, or "".
 * @param {GraphNode} node
 */
export const loopStepOf = (node) => (node.isHook || node.box?.type === "Retry" ? "" : (ITEM.exec(node.label)?.[1] ?? ""));

/**
 * Where labels are too long, each keeps its index and the part of its value that the others do not share.
 * @param {GraphNode[]} items
 */
export function shortenItems(items) {
  if (items.every((item) => item.label.length <= FITS)) return;
  const parts = items.map((item) => ITEM.exec(item.label) ?? []);
  const values = distinctParts(parts.map((each) => each[3] ?? ""));
  items.forEach((item, index) => (item.shortLabel = `${parts[index][2]}: ${values[index]}`));
}

/** @param {GraphNode[]} attempts */
export function shortenAttempts(attempts) {
  for (const attempt of attempts) {
    const index = /\((\d+)\)$/.exec(attempt.label)?.[1];
    if (index && attempt.label.length > FITS) attempt.shortLabel = `attempt ${Number(index) + 1}`;
  }
}

/** @param {string[]} values */
function distinctParts(values) {
  if (values.every((value) => value.length <= FITS - 4 || value === values[0])) return values;
  // A map's item reads `key:value,key:value`.
  const fields = values.map((value) => value.split(","));
  const varying = fields.map((own) => own.filter((field, at) => fields.some((other) => other[at] !== field)).join(","));
  const words = varying.map((value) => value.match(/[\p{L}\p{N}]+|./gsu) ?? []);
  const shortest = words.reduce((least, each) => Math.min(least, each.length), Infinity);
  let shared = 0;
  while (shared < shortest - 1 && words.every((each) => each[shared] === words[0][shared])) shared += 1;
  const areShort = varying.every((value) => value.length <= FITS - 4);
  return shared && !areShort ? words.map((each) => `…${each.slice(shared).join("")}`) : varying;
}
