// The graph. Only what is in view is in the document, so its cost does not grow with the workflow.

const ZOOM = { least: 0.2, lettered: 0.4, readable: 0.75, most: 1.5, step: 1.25 };
const UNSTEADY_CLICK = 5; // Pixels that the mouse may move before a click becomes a drag.
const MAX_ARROWS = 400; // More in one view are a smear, and slow to paint.

class Graph {
  name = "graph";
  scroller = byId("graph");
  zoom = 1;

  constructor(model) {
    this.model = model;
    this.redraw = oncePerFrame(() => this.draw());
    model.on("shape", () => this.arrange());
    model.on("look", (node) => this.scrollTo(node));
    model.on("change", this.redraw);
    this.scroller.addEventListener("scroll", this.redraw);
    new ResizeObserver(this.redraw).observe(this.scroller);
    byId("zoom-in").onclick = () => this.zoomTo(this.zoom * ZOOM.step);
    byId("zoom-out").onclick = () => this.zoomTo(this.zoom / ZOOM.step);
    byId("fit").onclick = () => this.fit(ZOOM.least);
    steerByKeys(model, this);
    this.followPointer();
    this.arrange();
    this.fit(ZOOM.readable);
  }

  followPointer() {
    let grip = null;
    byId("graph-extent").addEventListener("mousedown", ({ x, y }) => {
      grip = { x, y, left: this.scroller.scrollLeft, top: this.scroller.scrollTop };
    });
    addEventListener("mouseup", () => (grip = null));
    addEventListener("mousemove", ({ x, y }) => {
      if (!grip || !(grip.isDrag ||= Math.hypot(x - grip.x, y - grip.y) > UNSTEADY_CLICK)) return;
      this.scroller.scrollTo(grip.left + grip.x - x, grip.top + grip.y - y);
    });
    this.scroller.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoomTo(this.zoom * Math.exp(-event.deltaY / 400));
    }, { passive: false });
  }

  arrange() {
    Object.assign(this, layOut(this.model));
    this.resize();
  }

  resize() {
    Object.assign(byId("graph-extent").style, pixels({ width: this.width * this.zoom, height: this.height * this.zoom }));
    byId("graph-boxes").style.scale = this.zoom;
    this.redraw();
  }

  /** The part in view, in the layout's own units. */
  get view() {
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = this.scroller;
    const [x, y, width, height] = [scrollLeft, scrollTop, clientWidth, clientHeight].map((size) => size / this.zoom);
    return { x, y, width, height };
  }

  centre(x, y) {
    this.scroller.scrollTo(x * this.zoom - this.scroller.clientWidth / 2, y * this.zoom - this.scroller.clientHeight / 2);
  }

  zoomTo(zoom) {
    const { x, y, width, height } = this.view;
    this.zoom = clamp(zoom, ZOOM.least, ZOOM.most);
    this.resize();
    this.centre(x + width / 2, y + height / 2);
  }

  fit(least) {
    const { offsetWidth, offsetHeight } = this.scroller;
    this.zoomTo(clamp(Math.min((offsetWidth - 2) / this.width, (offsetHeight - 2) / this.height), least, 1));
    this.centre(0, this.height / 2);
    this.scrollTo(this.model.selected);
  }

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
    const inView = (it) => it.x <= x + width && it.x + it.width >= x && it.y <= y + height && it.y + it.height >= y;
    const boxes = [...this.places.values()].filter(inView);
    fill(
      byId("graph-boxes"),
      boxes.filter((place) => place.inner.length).map((place) => this.frame(place)),
      this.arrowsOf(this.arrows.filter(inView)),
      boxes.filter((place) => !place.inner.length).map((place) => this.box(place)),
    );
  }

  arrowsOf(arrows) {
    const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
    const every = Math.ceil(arrows.length / MAX_ARROWS);
    path.setAttribute("d", arrows.filter((_, index) => index % every === 0).map((each) => each.path).join(""));
    svg.setAttribute("aria-hidden", true);
    return fill(svg, path);
  }

  item({ node, x, y, width, height }, selector, ...children) {
    const item = treeItem(this.model, this, node, selector, pixels({ left: x, top: y, width, height }), ...children);
    item.classList.toggle("culprit", node === this.model.rootCause.drawnAs);
    return item;
  }

  frame(place) {
    const { node } = place;
    const label = element("span.label", {}, node.label);
    const kind = element("span.quiet", {}, kindOf(node));
    const heading = element("div.heading", {}, toggle(node), sign(this.model.statusOf(node).phase), label, kind);
    heading.style.marginLeft = `${clamp(this.view.x - place.x, 0, Math.max(place.width - 2 * BOX.width, 0))}px`;
    return this.item(place, "div.frame", heading);
  }

  box(place) {
    const { node } = place;
    const phase = node.isRest ? null : this.model.statusOf(node).phase;
    if (this.zoom < ZOOM.lettered) return this.item(place, "div.box.far", phase && sign(phase));
    const words = () => [phaseWords(phase), this.model.elapsed(node)].filter(Boolean).join(" · ");
    const badge = node.badge ? element("span.quiet", {}, node.badge) : null;
    const detail = node.members.length ? counts(this.model.tally(node.members)) : words();
    return this.item(
      place,
      node.members.length ? "div.box.pile" : "div.box",
      element("div.heading", {}, phase && sign(phase), element("span.label", {}, node.label), badge, toggle(node)),
      element("div.detail", {}, detail),
    );
  }
}

function kindOf(node) {
  const count = node.members.filter((member) => !member.isHook).length;
  if (node.type === "Retry") return counted(count, "attempt");
  if (node.type === "Pod") return counted(count, "container");
  return LOOPS.has(node.type) ? `× ${number(count)}` : node.type;
}
