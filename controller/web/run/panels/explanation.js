// The explanation of whichever node is selected.

import { element, fill, oncePerFrame, part } from "../../common/elements.js";
import { clock, dotted, moment, number } from "../../common/format.js";
import { UNFINISHED, badge, phaseWords, sign } from "../../common/phases.js";
import { lines, sentence } from "../../common/text.js";
import { endOf } from "../node.js";

/** @import { Model } from "../model.js" */
/** @import { GraphNode } from "../node.js" */
/** @import { Life, Link } from "../types.js" */

/** @type {Record<string, string>} */
const PAST_WORDS = { Unstarted: "had not started", NotFired: "had not fired", Dropped: "had been dropped", Error: "had ended in Error" };

export class ExplanationPanel {
  status = element("div.status", { "aria-live": "polite" });
  headline = element("div.verdict", {});
  /** @type {{node?: GraphNode, life?: Life, content?: string, status?: string}} */
  drawn = {};

  /** @param {HTMLElement} root @param {Model} model */
  constructor(root, model) {
    this.root = root;
    this.model = model;
    this.panel = part(root, "explanation");
    model.on("change", oncePerFrame(() => this.draw()));
    model.on("move", (move) => move === "choose" && this.raise(true));
  }

  /**
   * On a narrow screen it is far below the graph, so it comes up over the page when a node is chosen.
   * @param {boolean} isRaised
   */
  raise(isRaised) {
    this.panel.classList.toggle("raised", isRaised);
    if (!isRaised || getComputedStyle(this.panel).position !== "fixed") return;
    this.panel.style.bottom = `${part(this.root, "events").offsetHeight}px`;
    requestAnimationFrame(() => {
      const chosen = document.activeElement?.querySelector("[role=tree] [aria-selected=true]");
      const covered = (chosen?.getBoundingClientRect().top ?? 0) + 56 - this.panel.getBoundingClientRect().top;
      if (chosen && covered > 0) scrollBy(0, covered);
    });
  }

  /** The slider and a live run leave the sentences in place, and with them the reader's focus and scroll position. */
  draw() {
    const { model, drawn } = this;
    const node = (model.selected.isRest && model.selected.box) || model.selected;
    const life = model.lifeOf(node);
    if (life !== drawn.life) {
      const { chain, notes } = life.explanation;
      const content = JSON.stringify([node.name, node.lives.map(endOf), model.links(chain), model.links(notes), life.outputs]);
      if (content !== drawn.content) this.explain(node, life);
      if (node !== drawn.node) this.panel.scrollTop = 0;
      Object.assign(drawn, { node, life, content });
    }
    this.drawStatus(node, life);
    for (const item of this.panel.querySelectorAll("li")) item.classList.toggle("ahead", Number(item.dataset.seq) > model.seq);
  }

  /** @param {GraphNode} node @param {Life} life */
  drawStatus(node, life) {
    const { model } = this;
    const { phase, message } = model.statusOf(node);
    const elapsed = model.elapsed(node);
    const facts = dotted(
      model.rewoundTo && `at #${model.seq}`, elapsed, node.type, node.badge !== node.type && node.badge,
      node.template && `template ${node.template}`, life.host && `on ${life.host}`,
    );
    const ending = endOf(life);
    const isAhead = model.rewoundTo && phase !== "Wiped" && (model.seq < ending.seq || UNFINISHED.has(ending.phase) || node.isUnfired);
    const status = JSON.stringify([phase, message, facts, life.explanation.headline]);
    if (status === this.drawn.status) return;
    this.drawn.status = status;
    fill(this.status, badge(phase), element("span.quiet", {}, facts), message && lines([message]));
    const then = PAST_WORDS[phase] ?? `was ${phaseWords(phase).toLowerCase()}`;
    fill(
      this.headline,
      element("p.headline", {}, isAhead ? `At event ${number(model.seq)}, ${node.label} ${then}.` : sentence(life.explanation.headline)),
      isAhead && element("p.quiet", {}, "Later: ", sentence(life.explanation.headline)),
    );
  }

  /** @param {GraphNode} node @param {Life} life */
  explain(node, life) {
    const { chain, notes } = life.explanation;
    const outputs = Object.entries(life.outputs ?? {});
    if (this.panel.contains(document.activeElement)) this.panel.focus(); // The focused button is about to go.
    fill(
      this.panel,
      element("button.close", { onclick: () => this.raise(false) }, "Close"),
      element("h2", {}, "Explanation"),
      element("h3", {}, node.label),
      node.name !== node.label && element("p.name.quiet", {}, node.name),
      this.status,
      (node.lives.length > 1 || life.wiped) && this.lives(node, life),
      this.headline,
      this.list("Why, latest first", chain, node),
      this.list("Also", notes, node),
      outputs.length > 0 && element("h2", {}, "Outputs"),
      outputs.map(([name, value]) => element("div", {}, element("p.quiet", {}, name), lines([value]))),
    );
  }

  /** @param {GraphNode} node @param {Life} shown */
  lives(node, shown) {
    return element("div.actions", {}, node.lives.map((life) => element(
      "button",
      { "aria-pressed": life === shown, onclick: () => this.model.seek(life.wiped ? endOf(life).seq : Infinity) },
      sign(endOf(life).phase),
      life.wiped ? `Before the retry at #${life.wiped}` : "Latest",
    )));
  }

  /** @param {string} title @param {number[] | undefined} indexes @param {GraphNode} node */
  list(title, indexes, node) {
    const links = this.model.links(indexes);
    return links.length > 0 && [element("h2", {}, title), element("ol", {}, links.map((link) => this.link(link, node)))];
  }

  /** @param {Link} link @param {GraphNode} explained */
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
      details.length > 0 && lines(details),
    );
  }
}
