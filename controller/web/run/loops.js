// What an open box shows. A long loop shows the items that failed, and one pile for the rest.

import { number } from "../common/format.js";
import { UNFINISHED } from "../common/phases.js";
import { loopStepOf, shortenAttempts, shortenItems } from "./labels.js";
import { GraphNode } from "./node.js";

const MAX_UNFOLDED_ITEMS = 5;
const MAX_FAILURES = 11;
const SAMPLE = 2;

/** The items of one step, or the attempts of a Retry node. */
export class Loop {
  isUnfolded = false;
  /** @type {GraphNode[]} */
  items = [];
  /** @type {Map<GraphNode, GraphNode[]>} */
  hooks = new Map();

  /** @param {GraphNode} box */
  constructor(box) {
    this.box = box;
    /** @type {GraphNode} */
    this.rest = Object.assign(new GraphNode(), { isRest: true, box, loop: this });
  }

  /** Failures stay first when it is unfolded, so that they stay where the reader saw them. */
  shown() {
    const { rest } = this;
    const areAttempts = this.box.type === "Retry";
    const ordered = areAttempts ? this.items : this.worstFirst();
    const kept = new Set(this.isUnfolded ? ordered : areAttempts ? this.latestAttempts() : this.sampleOf(ordered));
    rest.members = ordered.filter((item) => !kept.has(item));
    rest.label = rest.shortLabel = `${number(rest.members.length)} ${areAttempts ? "earlier" : "more"}`;
    const shown = ordered.filter((item) => kept.has(item)).flatMap((item) => this.withHooks(item));
    if (!rest.members.length) return shown;
    return areAttempts ? [rest, ...shown] : [...shown, rest];
  }

  /** @param {GraphNode} item */
  withHooks(item) {
    return [item, ...(this.hooks.get(item) ?? [])];
  }

  /** @param {GraphNode} item */
  hasFailure(item) {
    return this.withHooks(item).some((node) => node.hasFailed);
  }

  worstFirst() {
    /** @type {GraphNode[][]} */
    const ranks = [[], [], []];
    for (const item of this.items) ranks[this.hasFailure(item) ? 0 : UNFINISHED.has(item.ending.phase) ? 1 : 2].push(item);
    return ranks.flat();
  }

  /** @param {GraphNode[]} ordered */
  sampleOf(ordered) {
    return ordered.filter((item, index) =>
      index < SAMPLE || (index < MAX_FAILURES && this.hasFailure(item)) || this.withHooks(item).some((node) => node.isUncovered));
  }

  latestAttempts() {
    return this.items.slice(this.items.findIndex((item, index) => item.isUncovered || index >= this.items.length - SAMPLE));
  }
}

/**
 * Steps that only run side by side are no loop, however many they are.
 * @param {GraphNode} box
 */
export function findLoops(box) {
  /** @type {Map<string, GraphNode[]>} */
  const byStep = new Map();
  for (const member of box.members) {
    const step = box.type === "Retry" && !member.isHook ? box.name : loopStepOf(member);
    if (step && !byStep.get(step)?.push(member)) byStep.set(step, [member]);
  }
  for (const [step, items] of byStep) {
    (box.type === "Retry" ? shortenAttempts : shortenItems)(items);
    if (items.length <= MAX_UNFOLDED_ITEMS) continue;
    const loop = Object.assign(box.loops.get(step) ?? new Loop(box), { items, hooks: new Map() });
    box.loops.set(step, loop);
    for (const item of items) item.loop = loop;
  }
  for (const hook of box.members.filter((member) => member.isHook)) {
    const [owner] = hook.after;
    hook.loop = owner?.loop ?? null;
    hook.loop?.hooks.set(owner, [...(hook.loop.hooks.get(owner) ?? []), hook]);
  }
}

/** @param {GraphNode} box */
export function shownIn(box) {
  return box.members.flatMap((member) => {
    if (!member.loop) return [member];
    return member === member.loop.items[0] ? member.loop.shown() : [];
  });
}

/**
 * Of the things that a view has placed, the one that is `node` or hides it.
 * @template T
 * @param {GraphNode | null} node
 * @param {Map<GraphNode, T>} places
 */
export function placeOf(node, places) {
  for (let inner = node?.drawnAs; inner?.box; inner = inner.box) {
    const place = places.get(inner) ?? (inner.loop && places.get(inner.loop.rest));
    if (place) return place;
  }
  return undefined;
}
