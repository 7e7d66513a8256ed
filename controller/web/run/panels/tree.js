// What the graph's boxes and the timeline's rows have in common.

import { element } from "../../common/elements.js";
import { clamp, number } from "../../common/format.js";
import { phaseWords, sign } from "../../common/phases.js";
import { placeOf } from "../loops.js";

/** @import { Child, Style } from "../../common/elements.js" */
/** @import { Model } from "../model.js" */
/** @import { GraphNode } from "../node.js" */
/**
 * @typedef {object} Tree
 * @property {Model} model
 * @property {HTMLElement} scroller
 * @property {Map<GraphNode, {node: GraphNode, depth: number}>} places In the order of reading.
 */

const TAIL = 6;

/** @param {Tree} tree @param {GraphNode} node @param {string} selector @param {Style} style @param {Child[]} children */
export function treeItem({ model, scroller, places }, node, selector, style, ...children) {
  const phase = node.isRest ? null : model.statusOf(node).phase;
  const isOnToggle = (/** @type {Event} */ { target }) => target instanceof Element && target.closest(".toggle");
  const item = element(selector, {
    id: `${scroller.id}-${node.key}`,
    role: "treeitem",
    title: node.name,
    "aria-label": phase ? `${node.label}, ${phaseWords(phase)}` : node.label,
    "aria-level": (places.get(node)?.depth ?? 0) + 1,
    "aria-expanded": node.members.length ? node.open : null,
    "aria-selected": placeOf(model.selected, places)?.node === node,
    "data-phase": phase,
    style,
    onclick: (event) => (node.isRest || isOnToggle(event) ? model.toggle(node) : model.select(node)),
  }, ...children);
  item.classList.toggle("active", placeOf(model.active, places)?.node === node);
  return item;
}

/**
 * A name that does not fit loses its middle, since names often differ only at their end.
 * @param {GraphNode} node
 */
export function labelOf({ label, shortLabel }) {
  const characters = [...shortLabel];
  if (shortLabel !== label || characters.length <= 2 * TAIL) return element("span.label", {}, shortLabel);
  const [head, tail] = [characters.slice(0, -TAIL).join(""), characters.slice(-TAIL).join("")];
  return element("span.label.split", {}, element("span", {}, head), element("span", {}, tail));
}

/** @param {GraphNode} node */
export const toggle = (node) =>
  node.members.length > 0 && element("span.toggle", { title: node.open ? "Close" : "Open" }, node.open ? "−" : "+");

/** @param {[string, number][]} tally */
export const counts = (tally) =>
  tally.map(([phase, count]) => element("span.count", { title: phaseWords(phase) }, sign(phase), number(count)));

/** @param {Tree} tree */
export function steerByKeys(tree) {
  const { model, scroller } = tree;
  scroller.addEventListener("keydown", (event) => {
    const nodes = [...tree.places.keys()];
    const node = placeOf(model.selected, tree.places)?.node ?? nodes[0];
    const by = (/** @type {number} */ step) => model.select(nodes[clamp(nodes.indexOf(node) + step, 0, nodes.length - 1)], "step");
    const action = {
      ArrowDown: () => by(1),
      ArrowUp: () => by(-1),
      PageDown: () => by(10),
      PageUp: () => by(-10),
      Home: () => by(-nodes.length),
      End: () => by(nodes.length),
      ArrowRight: () => (node.members.length && !node.open ? model.toggle(node) : by(1)),
      ArrowLeft: () => (node.members.length && node.open ? model.toggle(node) : model.select(node.box ?? node, "step")),
      Enter: () => (node.members.length ? model.toggle(node) : model.select(node)),
    }[event.key];
    if (!action || !node || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  });
  model.on("change", () => {
    const node = placeOf(model.selected, tree.places)?.node;
    scroller.setAttribute("aria-activedescendant", node ? `${scroller.id}-${node.key}` : "");
  });
}
