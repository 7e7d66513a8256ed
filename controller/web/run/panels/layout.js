// Where each box goes: members run left to right, each in the column after the last that it waits for.

import { clamp, greatest } from "../../common/format.js";
import { shownIn } from "../loops.js";

/** @import { GraphNode } from "../node.js" */
/** @typedef {{x: number, y: number, width: number, height: number}} Area */
/** @typedef {Area & {node: GraphNode, depth: number, inner: Place[]}} Place */
/** @typedef {Area & {path: string}} Arrow */
/** @typedef {{node: GraphNode, column: number, waits: number, next: Slot[]}} Slot */

export const BOX = { width: 150, height: 44 };
const GAP = { column: 30, row: 10 };
const FRAME = { side: 10, top: 32 };
// Estimates of the room that a heading needs, since the layout measures no text.
const HEADING = { perCharacter: 8, inBox: 42, toggle: 22, widestBox: 210, inFrame: 104, count: 48, widestFrame: 300 };
const TALLEST_COLUMN = 6;

/**
 * Those of `shown` from which an arrow leads to a node. A pile stands for the attempts within it.
 * @param {GraphNode} node
 * @param {Map<GraphNode, unknown>} shown
 */
const sourcesOf = (node, shown) =>
  node.after.map((other) => (shown.has(other) ? other : (other.loop?.rest ?? other))).filter((other) => shown.has(other));

/**
 * Columns of `members`, in time proportional to their number and their arrows'.
 * @param {GraphNode[]} members
 */
function columnsOf(members) {
  /** @type {Map<GraphNode, Slot>} */
  const slots = new Map(members.map((node) => [node, { node, column: 0, waits: 0, next: [] }]));
  for (const slot of slots.values()) {
    for (const earlier of sourcesOf(slot.node, slots)) {
      slots.get(earlier)?.next.push(slot);
      slot.waits += 1;
    }
  }
  const ready = [...slots.values()].filter((slot) => !slot.waits);
  for (const slot of ready) {
    for (const next of slot.next) {
      next.column = Math.max(next.column, slot.column + 1);
      if (--next.waits === 0) ready.push(next);
    }
  }
  /** @type {GraphNode[][]} */
  const columns = [];
  for (const { node, column } of new Set([...ready, ...slots.values()])) (columns[column] ??= []).push(node);
  return columns.filter(Boolean);
}

/**
 * A column of thousands becomes a block, somewhat wider than it is tall.
 * @param {GraphNode[]} column
 */
function wrapped(column) {
  const height = Math.max(TALLEST_COLUMN, Math.ceil(Math.sqrt(column.length * 1.5)));
  const starts = Array.from({ length: Math.ceil(column.length / height) }, (_, index) => index * height);
  return starts.map((start) => column.slice(start, start + height));
}

/** @param {Place[]} stack */
const heightOf = (stack) => stack.reduce((sum, place) => sum + place.height + GAP.row, -GAP.row);

/**
 * A box's size, and its members' places relative to it.
 * @param {GraphNode} node
 * @returns {Place}
 */
function measured(node) {
  const label = HEADING.perCharacter * node.shortLabel.length;
  if (!node.open || !node.members.length) {
    const needed = HEADING.inBox + label + (node.members.length ? HEADING.toggle : 0);
    return { node, x: 0, y: 0, depth: 0, width: clamp(needed, BOX.width, HEADING.widestBox), height: BOX.height, inner: [] };
  }
  const stacks = columnsOf(shownIn(node)).flatMap(wrapped).map((column) => column.map(measured));
  for (const closed of stacks.map((stack) => stack.filter((place) => !place.inner.length))) {
    const widest = greatest(closed.map((place) => place.width));
    for (const place of closed) place.width = widest;
  }
  const height = greatest(stacks.map(heightOf));
  const widths = stacks.map((stack) => greatest(stack.map((place) => place.width)));
  const content = widths.reduce((sum, each) => sum + each + GAP.column, -GAP.column);
  const heading = Math.min(HEADING.inFrame + label + (node.loops.size ? HEADING.count : 0), HEADING.widestFrame);
  const width = Math.max(content, node.box ? heading : 0);
  const top = node.box ? FRAME.top : FRAME.side;
  let x = FRAME.side + (width - content) / 2;
  stacks.forEach((stack, index) => {
    let y = top + (height - heightOf(stack)) / 2;
    for (const place of stack) {
      Object.assign(place, { x, y });
      y += place.height + GAP.row;
    }
    x += widths[index] + GAP.column;
  });
  return { node, x: 0, y: 0, depth: 0, width: width + 2 * FRAME.side, height: top + height + FRAME.side, inner: stacks.flat() };
}

/** @param {GraphNode} top */
export function layOut(top) {
  const whole = measured(top);
  /** @type {Map<GraphNode, Place>} */
  const places = new Map();
  /** @param {Place} outer @param {number} depth */
  const settle = (outer, depth) => {
    for (const place of outer.inner) {
      places.set(place.node, Object.assign(place, { x: place.x + outer.x, y: place.y + outer.y, depth }));
      settle(place, depth + 1);
    }
  };
  settle(whole, 0);
  const arrows = [...places.values()].flatMap((to) => sourcesOf(to.node, places).map((node) => arrow(places.get(node) ?? to, to)));
  return { width: whole.width, height: whole.height, places, arrows };
}

/**
 * It runs level until the last gap, and turns there.
 * @param {Area} from
 * @param {Area} to
 * @returns {Arrow}
 */
function arrow(from, to) {
  const [x1, y1, x2, y2] = [from.x + from.width, from.y + from.height / 2, to.x - 1, to.y + to.height / 2];
  const turn = x2 - GAP.column + 1;
  return {
    x: x1, y: Math.min(y1, y2), width: x2 - x1, height: Math.abs(y2 - y1),
    path: `M${x1} ${y1}H${turn}C${turn + 16} ${y1} ${turn + 6} ${y2} ${x2 - 5} ${y2}H${x2}m-5 -4l5 4l-5 4`,
  };
}
