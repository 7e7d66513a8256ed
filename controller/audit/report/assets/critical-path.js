// The critical path: its total in each stage, a row for the whole of it, and its part in each row of the timeline.

const NARROWEST_SEGMENT = 0.1; // Percent of the timeline's width.

class CriticalPath {
  constructor(model) {
    this.model = model;
    this.segments = model.report.criticalPath.map((each) => ({ ...each, node: model.nodes[each.node] ?? model.top }));
    this.start = this.segments[0]?.start ?? Infinity;
    this.end = this.segments.at(-1)?.end ?? -Infinity;
    const totals = new Map();
    for (const { stage, start, end } of this.segments) totals.set(stage, (totals.get(stage) ?? 0) + end - start);
    const longestFirst = [...totals].sort((one, other) => other[1] - one[1]);
    fill(byId("stage-totals"), longestFirst.map(([stage, time]) =>
      element("span.count", {}, element("i", { "data-stage": stage }), `${stage} ${duration(time)}`)));
    byId("critical-path").hidden = !this.segments.length;
  }

  /** The segments of each row that is shown. A closed row has those of the nodes within it. */
  byPlace(places) {
    const found = new Map();
    for (const segment of this.segments) {
      const node = placeOf(segment.node, places)?.node;
      if (!found.has(node)) found.set(node, []);
      found.get(node).push(segment);
    }
    return found;
  }

  draw(from, to, share, scrollbarWidth) {
    byId("path-row").style.paddingRight = `${scrollbarWidth}px`;
    if (this.from === from && this.to === to) return;
    Object.assign(this, { from, to });
    fill(byId("path"), element("div.scale", {}, this.bars(this.segments, share, (node) => this.model.reveal(node))));
  }

  /** Neighbours that are together too narrow to see are drawn as one, so a long path needs few elements. */
  bars(segments, share, select = null) {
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
