// The critical path: its total in each stage, a row for the whole of it, and its part in each row of the timeline.

import { element, fill, part } from "../../common/elements.js";
import { duration } from "../../common/format.js";
import { placeOf } from "../loops.js";

/** @import { Model } from "../model.js" */
/** @import { GraphNode } from "../node.js" */
/** @typedef {{stage: string, start: number, end: number, node: GraphNode, detail?: string}} Segment */
/** @typedef {(time: number) => number} Share Where a time is, in percent of the timeline's width. */

const NARROWEST_SEGMENT = 0.1; // Percent of the timeline's width.

export class CriticalPath {
  drawnSpan = "";

  /** @param {HTMLElement} root @param {Model} model */
  constructor(root, model) {
    this.root = root;
    this.model = model;
    /** @type {Segment[]} */
    this.segments = model.report.criticalPath.map((each) => ({ ...each, node: model.nodeAt(each.node) ?? model.top }));
    this.start = this.segments[0]?.start ?? Infinity;
    this.end = this.segments.at(-1)?.end ?? -Infinity;
    /** @type {Map<string, number>} */
    const totals = new Map();
    for (const { stage, start, end } of this.segments) totals.set(stage, (totals.get(stage) ?? 0) + end - start);
    const longestFirst = [...totals].sort((one, other) => other[1] - one[1]);
    fill(part(root, "stage-totals"), longestFirst.map(([stage, time]) =>
      element("span.count", {}, element("i", { "data-stage": stage }), `${stage} ${duration(time)}`)));
    part(root, "critical-path").hidden = !this.segments.length;
  }

  /**
   * The segments of each row that is shown. A closed row has those of the nodes within it.
   * @param {Map<GraphNode, {node: GraphNode}>} places
   */
  byPlace(places) {
    /** @type {Map<GraphNode, Segment[]>} */
    const found = new Map();
    for (const segment of this.segments) {
      const node = placeOf(segment.node, places)?.node;
      if (node && !found.get(node)?.push(segment)) found.set(node, [segment]);
    }
    return found;
  }

  /** @param {number} from @param {number} to @param {Share} share @param {number} scrollbarWidth */
  draw(from, to, share, scrollbarWidth) {
    part(this.root, "path-row").style.paddingRight = `${scrollbarWidth}px`;
    if (this.drawnSpan === `${from} ${to}`) return;
    this.drawnSpan = `${from} ${to}`;
    fill(part(this.root, "path"), element("div.scale", {}, this.bars(this.segments, share, (node) => this.model.reveal(node))));
  }

  /**
   * Neighbours that are together too narrow to see are drawn as one, so a long path needs few elements.
   * @param {Segment[]} segments
   * @param {Share} share
   * @param {(node: GraphNode) => void} [select]
   */
  bars(segments, share, select) {
    /** @type {{segment: Segment, left: number, right: number}[]} */
    const shown = [];
    for (const segment of segments) {
      const [left, right] = [share(segment.start), share(segment.end)];
      const last = shown.at(-1);
      if (last && right - last.left < NARROWEST_SEGMENT) last.right = right;
      else if (left < right) shown.push({ segment, left, right });
    }
    return shown.map(({ segment: { node, stage, start, end, detail }, left, right }) => element("div.segment", {
      "data-stage": stage,
      title: `${node.label}: ${stage}, ${duration(end - start)}${detail ? ` (${detail})` : ""}`,
      style: { left: `${left}%`, width: `${right - left}%` },
      onclick: select && (() => select(node)),
    }));
  }
}
