// The root cause at the top of the page, and the explanation of whichever node is selected.

const linksOf = (model, indexes = []) => indexes.map((index) => model.report.links[index]);

/** Explanations put conditions and values between backticks. */
const sentence = (text) =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? element("code", {}, part) : part));

const lines = (details) =>
  element("div.lines", {}, details.flatMap((text) => text.split("\n")).map((line) => element("div", {}, line || " ")));

function showCause(model) {
  const { rootCause, top, report } = model;
  const { explanation, changes, host } = rootCause.lives.at(-1);
  const chain = linksOf(model, explanation.chain);
  const first = chain.find((link) => link.seq === changes.at(-1).seq && link.basis !== "inferred") ?? chain[0];
  const where = [rootCause.name, host && `on ${host}`, first && `at ${clock(first.time)}, #${first.seq}`];
  const [headline, context] = rootCause === top
    ? [explanation.headline, first?.text ?? ""]
    : [first?.text ?? explanation.headline, where.filter(Boolean).join(" ")];
  const evidence = linksOf(model, report.outcome.explanation.chain).filter((link) => link.details?.length).reverse();
  const button = (words, onclick) => element("button", { onclick }, words);
  const show = () => {
    model.seek(changes.at(-1).seq);
    model.reveal(rootCause);
  };
  const isFailure = FAILURES.has(report.workflow.phase);
  byId("cause").dataset.phase = report.workflow.phase;
  fill(
    byId("cause"),
    element("div.verdict", {},
      element("h2", {}, isFailure ? "Root cause" : report.workflow.finishedAt ? "Outcome" : "Where it stands"),
      element("p.headline", {}, sentence(report.cause ?? headline)),
      element("p.quiet", {}, sentence(context)),
      element("div.actions", {},
        rootCause !== top && button("Go to that moment", show),
        button("Explain the workflow", () => model.select(top)))),
    evidence.slice(0, 2).map((link) =>
      element("div.evidence", {}, element("p.quiet", {}, sentence(link.text)), lines(link.details))),
  );
}

class ExplanationPanel {
  panel = byId("explanation");
  status = element("div.status", { "aria-live": "polite" });

  constructor(model) {
    this.model = model;
    model.on("change", oncePerFrame(() => this.draw()));
  }

  /** The slider leaves the sentences in place, and with them the reader's focus and scroll position. */
  draw() {
    const { model } = this;
    const node = model.selected.isRest ? model.selected.box : model.selected;
    const life = model.lifeOf(node);
    if (life !== this.life) this.explain(node, (this.life = life));
    const { phase, message } = model.statusOf(node);
    const elapsed = node !== model.top && model.elapsed(node);
    const when = model.seq < model.report.events.length && `at #${model.seq}`;
    const facts = [when, elapsed, node.type, node.badge !== node.type && node.badge, node.template && `template ${node.template}`, life.host && `on ${life.host}`];
    fill(this.status, badge(phase), element("span.quiet", {}, facts.filter(Boolean).join(" · ")), message && lines([message]));
    for (const item of this.panel.querySelectorAll("li")) item.classList.toggle("ahead", item.dataset.seq > model.seq);
  }

  explain(node, life) {
    const { headline, chain, notes } = life.explanation;
    if (this.panel.contains(document.activeElement)) this.panel.focus(); // The focused button is about to go.
    fill(
      this.panel,
      element("h2", {}, "Explanation"),
      element("h3", {}, node.label),
      node.name !== node.label && element("p.name.quiet", {}, node.name),
      this.status,
      (node.lives.length > 1 || life.wiped) && this.lives(node, life),
      element("p.headline", {}, sentence(headline)),
      this.list("Why, latest first", chain, node),
      this.list("Also", notes, node),
    );
    this.panel.scrollTop = 0;
  }

  lives(node, shown) {
    const { model } = this;
    return element("div.actions", {}, node.lives.map((life) => element(
      "button",
      { "aria-pressed": life === shown, onclick: () => model.seek(life.changes.at(-1).seq) },
      sign(life.changes.at(-1).phase),
      life.wiped ? `Before the retry at #${life.wiped}` : "Latest",
    )));
  }

  list(title, indexes, node) {
    const links = linksOf(this.model, indexes);
    return links.length > 0 && [element("h2", {}, title), element("ol", {}, links.map((link) => this.link(link, node)))];
  }

  link({ seq, time, node: name, basis, text, details }, explained) {
    const { model } = this;
    const node = model.named.get(name);
    return element(
      "li",
      { "data-seq": seq, "data-basis": basis },
      element("div.source.quiet", {},
        element("button.link", { title: "Move the slider here", onclick: () => model.seek(seq) }, `#${seq}`),
        element("time", { title: moment(time) }, clock(time)),
        element("span.basis", {}, basis),
        node && node !== explained && element("button.link.label", { title: name, onclick: () => model.reveal(node) }, node.label)),
      element("p", {}, sentence(text)),
      details?.length > 0 && lines(details),
    );
  }
}
