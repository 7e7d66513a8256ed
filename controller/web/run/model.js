// The report's data, and what the reader has chosen to see of it.

import { clamp, duration } from "../common/format.js";
import { FAILURES } from "../common/phases.js";
import { findLoops, shownIn } from "./loops.js";
import { GraphNode } from "./node.js";

/** @import { Report } from "./types.js" */
/**
 * @typedef {object} Signals What the panels listen for.
 * @property {void} data The report is a newer one.
 * @property {GraphNode} shape Boxes have opened or closed. This node should stay where it is on the screen.
 * @property {GraphNode} look This node should be in view.
 * @property {void} change Anything is to be drawn again.
 * @property {Move} move The reader has chosen another node or event.
 */
/** @typedef {"choose" | "jump" | "step"} Move A step is one of many, as when the slider is dragged. */

const OPEN_AT_FIRST = 14;

export class Model {
  top = new GraphNode();
  /** @type {GraphNode[]} */
  nodes = [];
  /** @type {Map<string, GraphNode>} */
  named = new Map();
  rootCause = this.top;
  /** @type {GraphNode | null} Until the reader chooses a node, the root cause is selected. */
  chosen = null;
  /** @type {number | null} The event that the slider was moved back to. Otherwise it follows the log's end. */
  rewoundTo = null;
  /** @type {GraphNode | null} The node of the event that the slider was moved to. */
  active = null;
  isLive = false; // The run is going on now, so what is unfinished has lasted longer than the log says.
  /** @type {Map<keyof Signals, ((detail: any) => void)[]>} */
  #listeners = new Map();

  /** @param {Report} report */
  constructor(report) {
    this.report = report;
    this.update(report);
  }

  /** @param {Report} report A later one of the same run. */
  update(report) {
    this.report = report;
    const all = [...report.nodes, ...(report.unfiredHooks ?? [])];
    this.top.take({ name: "", label: report.workflow.name, type: "Workflow", lives: [report.outcome] });
    this.nodes = all.map((data) => (this.named.get(data.name) ?? new GraphNode()).take(data));
    this.named = new Map(this.nodes.map((node) => [node.name, node]));
    this.nodes.forEach((node, index) => {
      const { box, after = [], drawnAs } = all[index];
      node.box = this.nodeAt(box) ?? this.top;
      node.after = after.map((other) => this.nodes[other]);
      node.drawnAs = this.nodeAt(drawnAs) ?? node;
      if (node.drawnAs === node) node.box.members.push(node);
    });
    this.nodes.forEach(findLoops);
    if (!this.chosen) for (const node of this.nodes) node.isUncovered = false; // Or each step that was awaited would stay.
    if (this.chosen?.name && !this.named.has(this.chosen.name)) this.chosen = null;
    const before = this.selected;
    this.rootCause = this.nodeAt(report.rootCause) ?? this.top;
    this.openFirstLevels();
    if (!this.chosen) this.uncover(this.selected);
    this.tell("data", undefined);
    this.tell("shape", before);
    if (this.selected !== before) this.tell("look", this.selected);
    this.tell("change", undefined);
  }

  /**
   * @template {keyof Signals} Name
   * @param {Name} name
   * @param {(detail: Signals[Name]) => void} listener
   */
  on(name, listener) {
    this.#listeners.set(name, [...(this.#listeners.get(name) ?? []), listener]);
  }

  /**
   * @template {keyof Signals} Name
   * @param {Name} name
   * @param {Signals[Name]} detail
   */
  tell(name, detail) {
    for (const listener of this.#listeners.get(name) ?? []) listener(detail);
  }

  /** @param {number | null | undefined} index */
  nodeAt(index) {
    return typeof index === "number" ? this.nodes[index] : null;
  }

  get selected() {
    return this.chosen ?? this.rootCause;
  }

  get seq() {
    return this.rewoundTo ?? this.report.events.length;
  }

  get event() {
    return this.report.events[this.seq - 1];
  }

  /** @param {number[]} indexes */
  links(indexes = []) {
    return indexes.map((index) => this.report.links[index]);
  }

  /**
   * The life at the slider, or else the first.
   * @param {GraphNode} node
   */
  lifeOf(node) {
    return node.lives.findLast((life) => life.changes[0].seq <= this.seq) ?? node.lives[0];
  }

  /**
   * @param {GraphNode} node
   * @returns {{phase: string, time?: number, message?: string}}
   */
  statusOf(node) {
    const life = this.lifeOf(node);
    if (life.wiped && life.wiped <= this.seq) return { phase: "Wiped" };
    return life.changes.findLast((change) => change.seq <= this.seq) ?? { phase: "Unstarted" };
  }

  /** @param {GraphNode} node */
  elapsed(node) {
    const { phase, time = 0 } = this.statusOf(node);
    const { started } = this.lifeOf(node);
    if (started === undefined) return "";
    const now = this.isLive && !this.rewoundTo ? Math.max(Date.now(), this.event.time) : this.event.time;
    if (phase === "Running" || phase === "Pending") return duration(now - started);
    return phase === "Succeeded" || FAILURES.has(phase) ? duration(time - started) : "";
  }

  /**
   * How many of `nodes` are in each phase, failures first.
   * @param {GraphNode[]} nodes
   */
  tally(nodes) {
    const counts = new Map([...FAILURES].map((phase) => [phase, 0]));
    for (const node of nodes) {
      const { phase } = this.statusOf(node);
      if (!node.isUnfired) counts.set(phase, (counts.get(phase) ?? 0) + 1);
    }
    return [...counts].filter(([, count]) => count);
  }

  /**
   * The steps within a box as of an event. One that was retried counts once, and so does a containerSet.
   * @param {GraphNode} box
   * @param {number} seq
   * @returns {GraphNode[]}
   */
  stepsIn(box, seq) {
    return box.members.flatMap((node) => {
      const started = node.type === "Retry" && node.members.findLast((each) => hasBegun(each, seq));
      const inner = node.type === "Retry" ? started || node.members[0] : node;
      return inner?.members.length && inner.type !== "Pod" ? this.stepsIn(inner, seq) : [node];
    });
  }

  openFirstLevels() {
    const boxes = [this.top];
    let shown = 0;
    for (const box of boxes) {
      const members = shownIn(box);
      const isTooMuch = box.type === "Retry" || (shown > 2 && shown + members.length > OPEN_AT_FIRST);
      if (!box.open && (box.isToggled || isTooMuch)) continue;
      box.open = true;
      shown += members.length;
      // The items of a long loop are alike, and one opened would stand for none of the others.
      for (const member of members) if (member.members.length && !member.loop) boxes.push(member);
    }
  }

  /** @param {GraphNode} node */
  uncover(node) {
    for (let inner = node.drawnAs; inner.box; inner = inner.box) inner.isUncovered = inner.box.open = true;
  }

  /**
   * Select a node, and open whatever hides it.
   * @param {GraphNode} node
   */
  reveal(node) {
    this.uncover(node);
    this.tell("shape", node);
    this.select(node);
  }

  /** @param {GraphNode} node @param {Move} move */
  select(node, move = "choose") {
    this.chosen = node;
    this.tell("look", node);
    this.tell("change", undefined);
    this.tell("move", move);
  }

  /** @param {GraphNode} node */
  toggle(node) {
    if (node.isRest && node.loop) {
      const [next] = node.members;
      const stays = node.loop.shown().find((each) => each !== node) ?? next;
      node.loop.isUnfolded = true;
      this.tell("shape", stays);
      if (this.selected === node) this.select(next, "step");
      return;
    }
    if (node.members.length && node !== this.top) {
      Object.assign(node, { open: !node.open, isToggled: true });
      for (const loop of node.loops.values()) loop.isUnfolded = false;
    }
    this.tell("shape", node);
    this.select(node, "step");
  }

  /** @param {boolean} open */
  openAll(open) {
    for (const node of this.nodes) {
      Object.assign(node, { open: open || node.box === this.top, isToggled: true });
      for (const loop of node.loops.values()) loop.isUnfolded = open;
    }
    this.tell("shape", this.selected);
    this.tell("look", this.selected);
  }

  /** @param {number} seq @param {Move} move */
  seek(seq, move = "jump") {
    this.#rewind(seq);
    this.active = this.nodeAt(this.event.node);
    if (this.active) this.tell("look", this.active);
    this.tell("change", undefined);
    this.tell("move", move);
  }

  /**
   * Show what an address names, which is no move of the reader's.
   * @param {GraphNode | null} node
   * @param {number} seq
   */
  restore(node, seq) {
    this.#rewind(seq);
    this.chosen = node;
    this.active = null;
    this.uncover(this.selected);
    this.tell("shape", this.selected);
    this.tell("look", this.selected);
    this.tell("change", undefined);
  }

  /** @param {number} seq */
  #rewind(seq) {
    const last = this.report.events.length;
    this.rewoundTo = seq < last ? clamp(seq, 1, last) : null;
  }
}

/** @param {GraphNode} node @param {number} seq */
function hasBegun(node, seq) {
  return node.lives.some((life) => life.changes[0].seq <= seq && seq < (life.wiped ?? Infinity));
}
