// A row for each node, with a bar for each of its lives. Only the rows in view are in the document.

const ROW_HEIGHT = 24;
const DEEPEST_INDENT = 10;
const TICKS = [0.001, 0.01, 0.05, 0.2, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600].map((s) => s * 1000);

class Timeline {
  name = "timeline";
  scroller = byId("timeline");
  magnified = false;

  constructor(model) {
    this.model = model;
    const { events } = model.report;
    this.latest = greatest(events.map((event) => event.time));
    // The log may go on long after the work did, as when a finished workflow is recorded late.
    [this.start, this.end] = model.nodes.length ? this.extent(model.nodes) : [events[0].time, this.latest];
    this.path = new CriticalPath(model);
    [this.start, this.end] = [Math.min(this.start, this.path.start), Math.max(this.end, this.path.end)];
    const redraw = oncePerFrame(() => this.draw());
    model.on("shape", () => this.arrange());
    model.on("look", (node) => this.scrollTo(node));
    model.on("change", redraw);
    this.scroller.addEventListener("scroll", redraw);
    new ResizeObserver(redraw).observe(this.scroller);
    byId("magnify").onclick = ({ target }) => {
      target.setAttribute("aria-pressed", (this.magnified = !this.magnified));
      redraw();
    };
    steerByKeys(model, this);
    this.arrange();
  }

  arrange() {
    this.places = new Map();
    const list = (box, depth) => {
      for (const node of this.model.shownIn(box)) {
        this.places.set(node, { node, depth, y: this.places.size * ROW_HEIGHT });
        if (node.open) list(node, depth + 1);
      }
    };
    list(this.model.top, 0);
    this.rows = [...this.places.values()];
    this.pathByPlace = this.path.byPlace(this.places);
    byId("rows").style.height = `${this.rows.length * ROW_HEIGHT}px`;
  }

  scrollTo(node) {
    const y = placeOf(node, this.places)?.y;
    const { scrollTop, clientHeight } = this.scroller;
    if (y < scrollTop || y + ROW_HEIGHT > scrollTop + clientHeight) {
      this.scroller.scrollTop = Math.round((y - clientHeight / 2) / ROW_HEIGHT) * ROW_HEIGHT;
    }
  }

  /** A life's bar: a stretch for each wait, then the run itself, which takes the look of how it ended. */
  stretches(life) {
    const cut = life.wiped ? this.model.report.events[life.wiped - 1].time : this.latest;
    const stretches = [];
    for (const { phase, seq, time } of life.changes) {
      const last = stretches.at(-1);
      if (last?.phase === phase) continue;
      if (last && !last.ended) last.to = Math.max(time, last.from);
      if (UNFINISHED.has(phase)) stretches.push({ from: time, to: cut, phase, seq });
      else if (last?.phase === "Running") Object.assign(last, { phase, ended: seq });
      else stretches.push({ from: last ? time : (life.started ?? time), to: time, phase, seq, ended: seq });
    }
    return stretches;
  }

  extent(nodes) {
    const all = nodes.flatMap((node) => node.lives).flatMap((life) => this.stretches(life));
    return [all.reduce((least, each) => Math.min(least, each.from), Infinity), greatest(all.map((each) => each.to))];
  }

  span() {
    const { selected, top } = this.model;
    const whole = !this.magnified || selected === top;
    const lifeOf = (node) => ({ lives: [this.model.lifeOf(node)] });
    const [from, to] = whole ? [this.start, this.end] : this.extent((selected.isRest ? selected.members : [selected]).map(lifeOf));
    const length = Math.max(to - from, 10);
    return whole ? [from, from + length] : [Math.max(from - length / 4, this.start), from + length * 1.25];
  }

  draw() {
    const [from, to] = this.span();
    this.share = (time) => clamp((time - from) / (to - from), -0.1, 1.1) * 100;
    const first = Math.floor(this.scroller.scrollTop / ROW_HEIGHT);
    const rows = this.rows.slice(first, first + Math.ceil(this.scroller.clientHeight / ROW_HEIGHT) + 1);
    fill(byId("rows"), rows.map((place) => this.row(place)));
    this.drawAxis(from, to);
    this.path.draw(from, to, this.share, this.scroller.offsetWidth - this.scroller.clientWidth);
  }

  drawAxis(from, to) {
    const axis = byId("axis");
    axis.style.right = `${this.scroller.offsetWidth - this.scroller.clientWidth}px`;
    const least = (to - from) / Math.max(axis.clientWidth / 80, 1);
    const step = TICKS.find((tick) => tick >= least) ?? Math.ceil(least / 86_400_000) * 86_400_000;
    const ticks = [];
    for (let offset = Math.ceil((from - this.start) / step) * step; this.start + offset < to - step / 2; offset += step) {
      ticks.push(element("span", { style: { left: `${this.share(this.start + offset)}%` } }, duration(offset)));
    }
    fill(axis, element("div.scale", {}, ticks));
  }

  row({ node, depth, y }) {
    const { model } = this;
    const name = element(
      "div.heading",
      { style: pixels({ paddingLeft: 8 + Math.min(depth, DEEPEST_INDENT) * 12 }) },
      toggle(node) || element("span.spacer", {}),
      node.isRest ? element("span.spacer", {}) : sign(model.statusOf(node).phase),
      element("span.label", {}, node.label),
      element("span.quiet", {}, node.isRest ? counts(model.tally(node.members).slice(0, 2)) : model.elapsed(node)),
    );
    const cursor = element("div.cursor", { style: { left: `${this.share(clamp(model.event.time, this.start, this.end))}%` } });
    const bars = node.isRest ? this.restBar(node) : node.lives.map((life) => this.bars(life));
    const path = this.path.bars(this.pathByPlace.get(node) ?? [], this.share);
    const lane = element("div.lane", {}, element("div.scale", {}, bars, path, cursor));
    return treeItem(model, this, node, node.members.length ? "div.row.group" : "div.row", pixels({ top: y }), name, lane);
  }

  bar(selector, from, to, attributes) {
    const style = { left: `${this.share(from)}%`, width: `${this.share(to) - this.share(from)}%` };
    return element(`div.stretch${selector}`, { style, ...attributes });
  }

  restBar(rest) {
    const [from, to] = this.extent(rest.members);
    const reached = Math.min(this.model.event.time, to);
    return [reached < to && this.bar(".future", from, to, {}), reached >= from && this.bar(".rest", from, reached, {})];
  }

  /** What lies beyond the slider is an outline. */
  bars(life) {
    const { seq, event } = this.model;
    const wiped = life.wiped <= seq;
    return this.stretches(life).flatMap(({ from, to, phase, ended, seq: begun }) => {
      const title = `${phaseWords(phase)}, ${duration(to - from)}${wiped ? `; before the retry at #${life.wiped}` : ""}`;
      const now = ended > seq ? "Running" : phase;
      const reached = ended <= seq ? to : clamp(event.time, from, to);
      return [
        (begun > seq || reached < to) && this.bar(".future", from, to, {}),
        begun <= seq && this.bar(wiped ? ".wiped" : "", from, reached, { "data-phase": now, title }),
      ];
    });
  }
}
