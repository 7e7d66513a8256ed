// The report's data, and what the reader has chosen to see of it. Views listen for `shape`, `look` and `change`.

const FAILURES = new Set(["Failed", "Error"]);
const UNFINISHED = new Set(["Queued", "Pending", "Running"]);
const LOOPS = new Set(["StepGroup", "TaskGroup", "Retry"]);
const MAX_UNFOLDED_ITEMS = 5;
const SAMPLE_OF_A_LOOP = 2;
const OPEN_AT_FIRST = 14;

async function unpacked(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

class Model extends EventTarget {
  constructor(report) {
    super();
    this.report = report;
    this.nodes = report.nodes.map((node, index) => ({ ...node, index, members: [], open: false }));
    this.top = { name: "", label: report.workflow.name, type: "Workflow", lives: [report.outcome], members: [] };
    for (const node of this.nodes) {
      node.box = this.nodes[node.box] ?? this.top;
      node.after = (node.after ?? []).map((index) => this.nodes[index]);
      node.drawnAs = this.nodes[node.drawnAs] ?? node;
      if (node.drawnAs === node) node.box.members.push(node);
    }
    this.named = new Map(this.nodes.map((node) => [node.name, node]));
    this.rootCause = this.nodes[report.rootCause] ?? this.top;
    this.selected = this.rootCause;
    this.seq = report.events.length;
    this.active = null; // The node of the event that the slider was moved to.
    this.openFirstLevels();
    this.uncover(this.rootCause);
  }

  on(names, listener) {
    for (const name of names.split(" ")) this.addEventListener(name, (event) => listener(event.detail));
  }

  tell(name, detail) {
    this.dispatchEvent(new CustomEvent(name, { detail }));
  }

  get event() {
    return this.report.events[this.seq - 1];
  }

  /** A life is one run of a node; `argo retry` may give it several. This is the one at the slider, or else the first. */
  lifeOf(node) {
    return node.lives.findLast((life) => life.changes[0].seq <= this.seq) ?? node.lives[0];
  }

  statusOf(node) {
    const life = this.lifeOf(node);
    if (life.wiped <= this.seq) return { phase: "Wiped" };
    return life.changes.findLast((change) => change.seq <= this.seq) ?? { phase: "Unstarted" };
  }

  elapsed(node) {
    const { phase, time } = this.statusOf(node);
    const { started } = this.lifeOf(node);
    if (phase === "Running" || phase === "Pending") return duration(this.event.time - started);
    return phase === "Succeeded" || FAILURES.has(phase) ? duration(time - started) : "";
  }

  /** How many of `nodes` are in each phase, failures first. */
  tally(nodes) {
    const counts = new Map(["Failed", "Error"].map((phase) => [phase, 0]));
    for (const node of nodes) {
      const { phase } = this.statusOf(node);
      counts.set(phase, (counts.get(phase) ?? 0) + 1);
    }
    return [...counts].filter(([, count]) => count);
  }

  /** What an open box shows. A long loop shows a few that went wrong, and one `rest` for the others. */
  shownIn(box) {
    if (box.unfolded || !LOOPS.has(box.type) || box.members.length <= MAX_UNFOLDED_ITEMS) return box.members;
    const ending = (node) => node.lives.at(-1).changes.at(-1).phase;
    const troubled = box.members.filter((node) => FAILURES.has(ending(node)) || UNFINISHED.has(ending(node)));
    const uncovered = box.members.filter((node) => node.uncovered);
    const kept = new Set([...[...troubled, ...box.members].slice(0, SAMPLE_OF_A_LOOP), ...uncovered]);
    const members = box.members.filter((node) => !kept.has(node));
    box.rest = Object.assign(box.rest ?? {}, { isRest: true, box, members, after: [], index: `rest-${box.index}` });
    box.rest.label = `${number(members.length)} more`;
    box.rest.drawnAs = box.rest;
    return [...box.members.filter((node) => kept.has(node)), ...(members.length ? [box.rest] : [])];
  }

  openFirstLevels() {
    const boxes = [this.top];
    let shown = 0;
    for (const box of boxes) {
      const members = this.shownIn(box);
      if (box.type === "Retry" || (shown > 2 && shown + members.length > OPEN_AT_FIRST)) continue;
      box.open = true;
      shown += members.length;
      if (box.rest) continue; // Its items are alike, and one opened would stand for none of the others.
      for (const member of members) if (member.members.length) boxes.push(member);
    }
  }

  uncover(node) {
    for (let inner = node.drawnAs; inner?.box; inner = inner.box) inner.uncovered = inner.box.open = true;
  }

  /** Select a node, and open whatever hides it. */
  reveal(node) {
    this.uncover(node);
    this.tell("shape");
    this.select(node);
  }

  select(node) {
    this.selected = node;
    this.tell("look", node);
    this.tell("change");
  }

  toggle(node) {
    if (node.isRest) {
      node.box.unfolded = true;
    } else if (node.members.length && node !== this.top) {
      node.open = !node.open;
      node.unfolded = false;
    }
    this.tell("shape");
    this.select(node.isRest ? node.members[0] : node);
  }

  openAll(open) {
    for (const node of this.nodes) {
      node.open = open || node.box === this.top;
      node.unfolded = open;
    }
    this.tell("shape");
    this.select(this.selected);
  }

  seek(seq) {
    this.seq = clamp(seq, 1, this.report.events.length);
    this.active = this.nodes[this.event.node] ?? null;
    if (this.active) this.tell("look", this.active);
    this.tell("change");
  }
}

/** Of the things that a view has placed, the one that is `node` or hides it. */
function placeOf(node, places) {
  for (let inner = node?.drawnAs; inner?.box; inner = inner.box) {
    const place = places.get(inner) ?? places.get(inner.box.rest);
    if (place) return place;
  }
}

/** What the graph's boxes and the timeline's rows have in common. */
function treeItem(model, view, node, selector, style, ...children) {
  const phase = node.isRest ? null : model.statusOf(node).phase;
  const hasMembers = node.members.length > 0;
  const item = element(selector, {
    id: `${view.name}-${node.index}`,
    role: "treeitem",
    title: node.name,
    "aria-label": phase ? `${node.label}, ${phaseWords(phase)}` : node.label,
    "aria-level": view.places.get(node).depth + 1,
    "aria-expanded": hasMembers ? Boolean(node.open) : null,
    "aria-selected": placeOf(model.selected, view.places)?.node === node,
    "data-phase": phase,
    style,
    onclick: ({ target }) => (node.isRest || target.closest(".toggle") ? model.toggle(node) : model.select(node)),
  }, ...children);
  item.classList.toggle("active", placeOf(model.active, view.places)?.node === node);
  return item;
}

const toggle = (node) =>
  node.members.length > 0 && element("span.toggle", { title: node.open ? "Close" : "Open" }, node.open ? "−" : "+");

const counts = (tally) =>
  tally.map(([phase, count]) => element("span.count", { title: phaseWords(phase) }, sign(phase), number(count)));

/** The keys of a tree. `view.places` is in the order of reading. */
function steerByKeys(model, view) {
  view.scroller.addEventListener("keydown", (event) => {
    const nodes = [...view.places.keys()];
    const node = placeOf(model.selected, view.places)?.node ?? nodes[0];
    const by = (step) => model.select(nodes[clamp(nodes.indexOf(node) + step, 0, nodes.length - 1)]);
    const action = {
      ArrowDown: () => by(1),
      ArrowUp: () => by(-1),
      PageDown: () => by(10),
      PageUp: () => by(-10),
      Home: () => by(-nodes.length),
      End: () => by(nodes.length),
      ArrowRight: () => (node.members.length && !node.open ? model.toggle(node) : by(1)),
      ArrowLeft: () => (node.members.length && node.open ? model.toggle(node) : model.select(node.box)),
      Enter: () => model.toggle(node),
    }[event.key];
    if (!action || !node || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  });
  model.on("change", () => {
    const node = placeOf(model.selected, view.places)?.node;
    view.scroller.setAttribute("aria-activedescendant", node ? `${view.name}-${node.index}` : "");
  });
}
