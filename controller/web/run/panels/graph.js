// The graph. Only what is in view is in the document, so its cost does not grow with the workflow.

import { element, fill, oncePerFrame, part, pixels, svg } from "../../common/elements.js";
import { clamp, counted, dotted, number } from "../../common/format.js";
import { FAILURES, phaseWords, sign } from "../../common/phases.js";
import { loopStepOf } from "../labels.js";
import { placeOf } from "../loops.js";
import { BOX, layOut } from "./layout.js";
import { counts, labelOf, steerByKeys, toggle, treeItem } from "./tree.js";

/** @import { Child } from "../../common/elements.js" */
/** @import { Model } from "../model.js" */
/** @import { GraphNode } from "../node.js" */
/** @import { Area, Arrow, Place } from "./layout.js" */

const ZOOM = { least: 0.2, lettered: 0.4, readable: 0.75, most: 1.5, step: 1.25 };
const UNSTEADY_CLICK = 5; // Pixels that the mouse may move before a click becomes a drag.
const MAX_ARROWS = 400; // More in one view are a smear, and slow to paint.

export class Graph {
  zoom = 1;
  isZoomed = false; // Until the reader zooms, a live run is fitted as it grows.

  /** @param {HTMLElement} root @param {Model} model @param {AbortSignal} [signal] */
  constructor(root, model, signal) {
    this.model = model;
    this.scroller = part(root, "graph");
    this.extent = part(root, "graph-extent");
    this.boxes = part(root, "graph-boxes");
    this.layout = layOut(model.top);
    this.redraw = oncePerFrame(() => this.draw());
    model.on("data", () => this.isZoomed || queueMicrotask(() => this.zoomTo(this.fitting(ZOOM.readable))));
    model.on("shape", (anchor) => this.arrange(anchor));
    model.on("look", (node) => this.scrollTo(node));
    model.on("change", this.redraw);
    this.scroller.addEventListener("scroll", this.redraw);
    new ResizeObserver(this.redraw).observe(this.scroller);
    part(root, "zoom-in").onclick = () => this.zoomBy(ZOOM.step);
    part(root, "zoom-out").onclick = () => this.zoomBy(1 / ZOOM.step);
    part(root, "fit").onclick = () => {
      this.isZoomed = true;
      this.fit(ZOOM.least);
    };
    steerByKeys(this);
    this.followPointer(signal);
    this.fit(ZOOM.readable);
  }

  get places() {
    return this.layout.places;
  }

  /** @param {AbortSignal} [signal] */
  followPointer(signal) {
    /** @type {{x: number, y: number, left: number, top: number, isDrag?: boolean} | null} */
    let grip = null;
    this.extent.addEventListener("mousedown", ({ x, y }) => {
      grip = { x, y, left: this.scroller.scrollLeft, top: this.scroller.scrollTop };
    });
    addEventListener("mouseup", () => (grip = null), { signal });
    addEventListener("mousemove", ({ x, y }) => {
      if (!grip || !(grip.isDrag ||= Math.hypot(x - grip.x, y - grip.y) > UNSTEADY_CLICK)) return;
      this.scroller.scrollTo(grip.left + grip.x - x, grip.top + grip.y - y);
    }, { signal });
    this.scroller.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / 400));
    }, { passive: false });
  }

  /** @param {GraphNode} anchor It stays where it is on the screen. */
  arrange(anchor) {
    const before = this.onScreen(anchor);
    this.layout = layOut(this.model.top);
    this.resize();
    const after = this.onScreen(anchor);
    if (before && after) this.scroller.scrollBy(after.x - before.x, after.y - before.y);
  }

  /** @param {GraphNode} node */
  onScreen(node) {
    const place = placeOf(node, this.places);
    const { x, y } = this.extent.getBoundingClientRect();
    return place && { x: x + place.x * this.zoom, y: y + place.y * this.zoom };
  }

  resize() {
    Object.assign(this.extent.style, pixels({ width: this.layout.width * this.zoom, height: this.layout.height * this.zoom }));
    this.boxes.style.scale = String(this.zoom);
    this.redraw();
  }

  /** The part in view, in the layout's own units. */
  get view() {
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = this.scroller;
    const [x, y, width, height] = [scrollLeft, scrollTop, clientWidth, clientHeight].map((size) => size / this.zoom);
    return { x, y, width, height };
  }

  /** @param {number} x @param {number} y */
  centre(x, y) {
    this.scroller.scrollTo(x * this.zoom - this.scroller.clientWidth / 2, y * this.zoom - this.scroller.clientHeight / 2);
  }

  /** @param {number} factor */
  zoomBy(factor) {
    this.isZoomed = true;
    this.zoomTo(this.zoom * factor);
  }

  /** @param {number} zoom */
  zoomTo(zoom) {
    const { x, y, width, height } = this.view;
    this.zoom = clamp(zoom, ZOOM.least, ZOOM.most);
    this.resize();
    this.centre(x + width / 2, y + height / 2);
  }

  /** @param {number} least */
  fitting(least) {
    const { offsetWidth, offsetHeight } = this.scroller;
    return clamp(Math.min((offsetWidth - 2) / this.layout.width, (offsetHeight - 2) / this.layout.height), least, 1);
  }

  /** @param {number} least */
  fit(least) {
    this.zoomTo(this.fitting(least));
    this.centre(0, this.layout.height / 2);
    this.scrollTo(this.model.selected);
  }

  /** @param {GraphNode} node */
  scrollTo(node) {
    const place = placeOf(node, this.places);
    if (!place) return;
    const { x, y, width, height } = this.view;
    const isAcross = place.x + place.width - BOX.width >= x && place.x + BOX.width <= x + width;
    const isDown = place.y >= y && place.y + BOX.height <= y + height;
    this.centre(isAcross ? x + width / 2 : place.x + BOX.width / 2, isDown ? y + height / 2 : place.y + BOX.height / 2);
  }

  draw() {
    const { x, y, width, height } = this.view;
    const inView = (/** @type {Area} */ it) => it.x <= x + width && it.x + it.width >= x && it.y <= y + height && it.y + it.height >= y;
    const boxes = [...this.places.values()].filter(inView);
    fill(
      this.boxes,
      boxes.filter((place) => place.inner.length).map((place) => this.frame(place)),
      drawnArrows(this.layout.arrows.filter(inView)),
      boxes.filter((place) => !place.inner.length).map((place) => this.box(place)),
    );
  }

  /** @param {Place} place @param {string} selector @param {Child[]} children */
  item({ node, x, y, width, height }, selector, ...children) {
    const item = treeItem(this, node, selector, pixels({ left: x, top: y, width, height }), ...children);
    item.classList.toggle("culprit", node === this.model.rootCause.drawnAs);
    return item;
  }

  /** @param {Place} place */
  frame(place) {
    const { node } = place;
    const kind = element("span.quiet", {}, this.kindOf(node));
    const heading = element("div.heading", {}, toggle(node), sign(this.model.statusOf(node).phase), labelOf(node), kind);
    heading.style.marginLeft = `${clamp(this.view.x - place.x, 0, Math.max(place.width - 2 * BOX.width, 0))}px`;
    return this.item(place, "div.frame", heading);
  }

  /** @param {Place} place */
  box(place) {
    const { model } = this;
    const { node } = place;
    const phase = node.isRest ? "" : model.statusOf(node).phase;
    if (this.zoom < ZOOM.lettered) return this.item(place, "div.box.far", phase && sign(phase));
    const isRetry = node.type === "Retry" && node.members.length > 1;
    const isPile = node.members.length > 0 && node.type !== "Retry";
    const detail = isPile ? counts(model.tally(node.members)) : dotted(phaseWords(phase), isRetry ? this.kindOf(node) : model.elapsed(node));
    return this.item(
      place,
      node.members.length ? "div.box.pile" : "div.box",
      element("div.heading", {}, phase && sign(phase), labelOf(node), node.badge && element("span.quiet", {}, node.badge), toggle(node)),
      element("div.detail", {}, detail),
    );
  }

  /** @param {GraphNode} box */
  kindOf(box) {
    const members = box.members.filter((member) => !member.isHook);
    if (box.type === "Retry") return counted(members.length, "attempt");
    if (box.type === "Pod") return counted(members.length, "container");
    if (box.type !== "StepGroup" && box.type !== "TaskGroup") return box.type;
    const failed = members.filter((member) => FAILURES.has(this.model.statusOf(member).phase)).length;
    if (failed) return `${number(failed)} of ${number(members.length)} failed`;
    return counted(members.length, members.every(loopStepOf) ? "item" : "step");
  }
}

/** @param {Arrow[]} arrows */
function drawnArrows(arrows) {
  const every = Math.ceil(arrows.length / MAX_ARROWS);
  const d = arrows.filter((_, index) => index % every === 0).map((each) => each.path).join("");
  return svg("svg", { "aria-hidden": true }, svg("path", { d }));
}
