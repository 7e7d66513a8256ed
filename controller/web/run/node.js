// A node as the graph and the timeline show it. It outlasts the updates of a live run, and so do the reader's choices.

import { FAILURES } from "../common/phases.js";

/** @import { Life, ReportNode } from "./types.js" */
/** @import { Loop } from "./loops.js" */

let made = 0;

export class GraphNode {
  key = made++;
  name = "";
  id = "";
  step = "";
  label = "";
  shortLabel = ""; // What tells it from the other items of its loop.
  type = "";
  template = "";
  badge = "";
  isHook = false;
  isRest = false; // It stands for its `members`, the items of a long loop that are not shown.
  /** @type {Life[]} */
  lives = [];
  /** @type {GraphNode | null} */
  box = null;
  /** @type {GraphNode[]} */
  members = [];
  /** @type {GraphNode[]} */
  after = [];
  /** @type {GraphNode} */
  drawnAs = this;
  /** @type {Loop | null} The long loop that may hide it. */
  loop = null;
  /** @type {Map<string, Loop>} The long loops among its members, by step. */
  loops = new Map();
  open = false;
  isToggled = false;
  isUncovered = false; // It is shown, however long its loop.

  /** @param {ReportNode} data */
  take({ name, label, lives, id = "", step = "", type = "", template = "", badge = "", isHook = false }) {
    Object.assign(this, { name, label, shortLabel: label, lives, id, step, type, template, badge, isHook });
    this.members = [];
    this.loop = null;
    return this;
  }

  get lastLife() {
    return this.lives[this.lives.length - 1];
  }

  get ending() {
    return endOf(this.lastLife);
  }

  get hasFailed() {
    return FAILURES.has(this.ending.phase) && !this.lastLife.wiped;
  }

  get isUnfired() {
    return this.isHook && this.ending.phase === "NotFired";
  }
}

/** @param {Life} life */
export const endOf = (life) => life.changes[life.changes.length - 1];
