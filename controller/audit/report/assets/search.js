// Finding a node by its name, template, host, or any phase or message that it has had.

const MAX_MATCHES = 50;

function wordsOf(node) {
  const lives = node.lives.flatMap((life) => [life.host, ...life.changes.flatMap((each) => [each.phase, each.message])]);
  return visible([node.name, node.label, node.template, ...lives].join(" ")).toLowerCase();
}

class Search {
  input = byId("search");
  list = byId("matches");
  matches = [];

  constructor(model) {
    this.model = model;
    this.input.oninput = this.input.onfocus = () => this.find();
    this.input.onblur = () => this.show(false);
    this.input.onkeydown = (event) => this.steer(event);
    this.list.onmousedown = (event) => event.preventDefault(); // Or the list would close before the click.
  }

  find() {
    const query = this.input.value.trim().toLowerCase();
    const terms = query.split(/\s+/);
    const all = this.model.nodes.filter((node) => terms.every((term) => (node.words ??= wordsOf(node)).includes(term)));
    const rank = (node) => (node.label.toLowerCase() === query ? 0 : node.members.length || node.drawnAs !== node ? 2 : 1);
    this.matches = all.sort((one, other) => rank(one) - rank(other)).slice(0, MAX_MATCHES);
    const total = all.length > MAX_MATCHES ? `The first ${MAX_MATCHES} of ${counted(all.length, "node")}` : counted(all.length, "node");
    fill(this.list, element("p.quiet", {}, total), this.matches.map((node, index) => this.option(node, index)));
    this.show(query !== "");
    this.point(0);
  }

  option(node, index) {
    const { phase, message } = node.lives.at(-1).changes.at(-1);
    return element(
      "div",
      { id: `match-${index}`, role: "option", onclick: () => this.choose(node) },
      element("div.heading", {}, sign(phase), element("span.label", {}, node.label)),
      element("div.label.quiet", {}, message || node.name),
    );
  }

  show(shown) {
    this.list.hidden = !shown;
    this.input.setAttribute("aria-expanded", shown);
  }

  point(index) {
    this.index = clamp(index, 0, this.matches.length - 1);
    this.matches.forEach((_, each) => byId(`match-${each}`).setAttribute("aria-selected", each === this.index));
    this.input.setAttribute("aria-activedescendant", `match-${this.index}`);
    byId(`match-${this.index}`)?.scrollIntoView({ block: "nearest" });
  }

  steer(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      this.point(this.index + step);
    } else if (event.key === "Enter" && !this.list.hidden && this.matches.length) {
      this.choose(this.matches[this.index]);
    }
  }

  choose(node) {
    this.model.reveal(node);
    byId("graph").focus();
  }
}
