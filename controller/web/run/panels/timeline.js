// A row for each node, with a bar for each of its lives. Only the rows in view are in the document.

import { element, fill, oncePerFrame, part, pixels } from "../../common/elements.js";
import { clamp, duration, greatest } from "../../common/format.js";
import { UNFINISHED, phaseWords, sign } from "../../common/phases.js";
import { placeOf, shownIn } from "../loops.js";
import { CriticalPath } from "./critical-path.js";
import { counts, labelOf, steerByKeys, toggle, treeItem } from "./tree.js";

/** @import { Model } from "../model.js" */
/** @import { GraphNode } from "../node.js" */
/** @import { Life } from "../types.js" */
/** @import { Segment, Share } from "./critical-path.js" */
/** @typedef {{node: GraphNode, depth: number, y: number}} Row */
/** @typedef {{from: number, to: number, phase: string, seq: number, ended?: number}} Stretch */

const ROW_HEIGHT = 24;
const DEEPEST_INDENT = 10;
const TICKS = [0.001, 0.01, 0.05, 0.2, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600].map((s) => s * 1000);

export class Timeline {
  magnified = false;
  start = 0;
  end = 0;
  latest = 0;
  /** @type {Map<GraphNode, Row>} */
  places = new Map();
  /** @type {Row[]} */
  rows = [];
  /** @type {Map<GraphNode, Segment[]>} */
  pathByPlace = new Map();
  /** @type {Share} */
  share = () => 0;

  /** @param {HTMLElement} root @param {Model} model */
  constructor(root, model) {
    this.root = root;
    this.model = model;
    this.scroller = part(root, "timeline");
    this.path = this.measure();
    this.redraw = oncePerFrame(() => this.draw());
    model.on("data", () => (this.path = this.measure()));
    model.on("shape", () => this.arrange());
    model.on("look", (node) => this.scrollTo(node));
    model.on("change", this.redraw);
    this.scroller.addEventListener("scroll", this.redraw);
    new ResizeObserver(this.redraw).observe(this.scroller);
    const magnify = part(root, "magnify");
    magnify.onclick = () => {
      magnify.ariaPressed = String((this.magnified = !this.magnified));
      this.redraw();
    };
    steerByKeys(this);
    this.arrange();
  }

  measure() {
    const { nodes, report } = this.model;
    const path = new CriticalPath(this.root, this.model);
    this.latest = greatest(report.events.map((event) => event.time));
    // The log may go on long after the work did, as when a finished workflow is recorded late.
    const [start, end] = nodes.length ? this.extent(nodes.flatMap((node) => node.lives)) : [report.events[0].time, this.latest];
    [this.start, this.end] = [Math.min(start, path.start), Math.max(end, path.end)];
    return path;
  }

  arrange() {
    this.places = new Map();
    /** @param {GraphNode} box @param {number} depth */
    const list = (box, depth) => {
      for (const node of shownIn(box)) {
        this.places.set(node, { node, depth, y: this.places.size * ROW_HEIGHT });
        if (node.open) list(node, depth + 1);
      }
    };
    list(this.model.top, 0);
    this.rows = [...this.places.values()];
    this.pathByPlace = this.path.byPlace(this.places);
    part(this.root, "rows").style.height = `${this.rows.length * ROW_HEIGHT}px`;
    this.redraw();
  }

  /** @param {GraphNode} node */
  scrollTo(node) {
    const y = placeOf(node, this.places)?.y;
    const { scrollTop, clientHeight } = this.scroller;
    if (y !== undefined && (y < scrollTop || y + ROW_HEIGHT > scrollTop + clientHeight)) {
      this.scroller.scrollTop = Math.round((y - clientHeight / 2) / ROW_HEIGHT) * ROW_HEIGHT;
    }
  }

  /**
   * A life's bar: a stretch for each wait, then the run itself, which takes the look of how it ended.
   * @param {Life} life
   */
  stretches(life) {
    const cut = life.wiped ? this.model.report.events[life.wiped - 1].time : this.latest;
    /** @type {Stretch[]} */
    const stretches = [];
    for (const { phase, seq, time } of life.changes) {
      const last = stretches.at(-1);
      if (last?.phase === phase || phase === "NotFired") continue;
      if (last && !last.ended) last.to = Math.max(time, last.from);
      if (UNFINISHED.has(phase)) stretches.push({ from: time, to: cut, phase, seq });
      else if (last?.phase === "Running") Object.assign(last, { phase, ended: seq });
      else stretches.push({ from: last ? time : (life.started ?? time), to: time, phase, seq, ended: seq });
    }
    return stretches;
  }

  /** @param {Life[]} lives */
  extent(lives) {
    const all = lives.flatMap((life) => this.stretches(life));
    return [all.reduce((least, each) => Math.min(least, each.from), Infinity), greatest(all.map((each) => each.to))];
  }

  span() {
    const { selected, top } = this.model;
    const whole = !this.magnified || selected === top || selected.isUnfired;
    const nodes = selected.isRest ? selected.members : [selected];
    const [from, to] = whole ? [this.start, this.end] : this.extent(nodes.map((node) => this.model.lifeOf(node)));
    const length = Math.max(to - from, 10);
    return whole ? [from, from + length] : [Math.max(from - length / 4, this.start), from + length * 1.25];
  }

  draw() {
    const [from, to] = this.span();
    this.share = (time) => clamp((time - from) / (to - from), -0.1, 1.1) * 100;
    const first = Math.floor(this.scroller.scrollTop / ROW_HEIGHT);
    const rows = this.rows.slice(first, first + Math.ceil(this.scroller.clientHeight / ROW_HEIGHT) + 1);
    fill(part(this.root, "rows"), rows.map((place) => this.row(place)));
    this.drawAxis(from, to);
    this.path.draw(from, to, this.share, this.scroller.offsetWidth - this.scroller.clientWidth);
  }

  /** @param {number} from @param {number} to */
  drawAxis(from, to) {
    const axis = part(this.root, "axis");
    axis.style.right = `${this.scroller.offsetWidth - this.scroller.clientWidth}px`;
    const least = (to - from) / Math.max(axis.clientWidth / 80, 1);
    const step = TICKS.find((tick) => tick >= least) ?? Math.ceil(least / 86_400_000) * 86_400_000;
    const ticks = [];
    for (let offset = Math.ceil((from - this.start) / step) * step; this.start + offset < to - step / 2; offset += step) {
      ticks.push(element("span", { style: { left: `${this.share(this.start + offset)}%` } }, duration(offset)));
    }
    fill(axis, element("div.scale", {}, ticks));
  }

  /** @param {Row} row */
  row({ node, depth, y }) {
    const { model } = this;
    const elapsed = () => (node.isUnfired ? "not fired" : model.elapsed(node));
    const name = element(
      "div.heading",
      { style: pixels({ paddingLeft: 8 + Math.min(depth, DEEPEST_INDENT) * 12 }) },
      toggle(node) || element("span.spacer", {}),
      node.isRest ? element("span.spacer", {}) : sign(model.statusOf(node).phase),
      labelOf(node),
      element("span.quiet", {}, node.isRest ? counts(model.tally(node.members).slice(0, 2)) : elapsed()),
    );
    const cursor = element("div.cursor", { style: { left: `${this.share(clamp(model.event.time, this.start, this.end))}%` } });
    const bars = node.isRest ? this.restBar(node) : node.lives.flatMap((life) => this.bars(life));
    const path = this.path.bars(this.pathByPlace.get(node) ?? [], this.share);
    const lane = element("div.lane", {}, element("div.scale", {}, bars, path, cursor));
    return treeItem(this, node, node.members.length ? "div.row.group" : "div.row", pixels({ top: y }), name, lane);
  }

  /** @param {string} selector @param {number} from @param {number} to */
  bar(selector, from, to, attributes = {}) {
    const style = { left: `${this.share(from)}%`, width: `${this.share(to) - this.share(from)}%` };
    return element(`div.stretch${selector}`, { style, ...attributes });
  }

  /** @param {GraphNode} rest */
  restBar(rest) {
    const [from, to] = this.extent(rest.members.flatMap((node) => node.lives));
    const reached = Math.min(this.model.event.time, to);
    return [reached < to && this.bar(".future", from, to), reached >= from && this.bar(".rest", from, reached)];
  }

  /**
   * What lies beyond the slider is an outline.
   * @param {Life} life
   */
  bars(life) {
    const { seq, event } = this.model;
    const wiped = (life.wiped ?? Infinity) <= seq;
    return this.stretches(life).flatMap(({ from, to, phase, ended, seq: begun }) => {
      const title = `${phaseWords(phase)}, ${duration(to - from)}${wiped ? `; before the retry at #${life.wiped}` : ""}`;
      const now = ended && ended > seq ? "Running" : phase;
      const reached = ended && ended <= seq ? to : clamp(event.time, from, to);
      return [
        (begun > seq || reached < to) && this.bar(".future", from, to),
        begun <= seq && this.bar(wiped ? ".wiped" : "", from, reached, { "data-phase": now, title }),
      ];
    });
  }
}
