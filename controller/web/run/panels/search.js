// Finding a node by its name, template, pod or host, by any phase or message that it has had, or by its output.

import { element, fill, inputPart, part, visible } from "../../common/elements.js";
import { clamp, counted } from "../../common/format.js";
import { phaseWords, sign } from "../../common/phases.js";
import { isOutput, plainLines } from "../../common/text.js";

/** @import { Model } from "../model.js" */
/** @import { GraphNode } from "../node.js" */
/** @typedef {{node: GraphNode, names: string, lines: string[], all: string}} Entry */

const MAX_MATCHES = 50;
const BEFORE_MATCH = 20; // Characters of a line that are shown before what was found in it.

/** @param {string} text */
const folded = (text) => visible(text.replaceAll("\t", " ")).toLowerCase();

/** @param {Model} model @returns {Entry[]} */
function entriesOf({ nodes, report }) {
  /** @type {Map<string, string[]>} */
  const printed = new Map();
  for (const { node, details } of report.links) {
    if (details.length && isOutput(details)) printed.set(node, [...(printed.get(node) ?? []), ...plainLines(details)]);
  }
  return nodes.map((node) => {
    const names = folded([node.name, node.label, node.id, node.template, ...node.lives.map((life) => life.pod)].join(" "));
    const said = node.lives.flatMap(({ host = "", changes, outputs = {} }) => [
      ...changes.flatMap(({ phase, message = "" }) => [message, phaseWords(phase)]), ...Object.values(outputs), host,
    ]);
    const lines = [...(printed.get(node.name) ?? []), ...plainLines(said)].filter(Boolean);
    return { node, names, lines, all: `${names} ${folded(lines.join(" "))}` };
  });
}

export class Search {
  /** @type {Entry[] | null} */
  entries = null;
  /** @type {GraphNode[]} */
  matches = [];
  index = 0;

  /** @param {HTMLElement} root @param {Model} model */
  constructor(root, model) {
    this.root = root;
    this.model = model;
    this.input = inputPart(root, "search");
    this.list = part(root, "matches");
    this.input.oninput = this.input.onfocus = () => this.find();
    this.input.onblur = () => this.show(false);
    this.input.onkeydown = (event) => this.steer(event);
    this.list.onmousedown = (event) => event.preventDefault(); // Or the list would close before the click.
    model.on("data", () => (this.entries = null));
  }

  find() {
    const query = this.input.value.trim().toLowerCase();
    const terms = query.split(/\s+/);
    const isIn = (/** @type {string} */ text) => terms.every((term) => text.includes(term));
    const rank = (/** @type {Entry} */ { node, names }) =>
      (node.label.toLowerCase() === query ? 0 : (isIn(names) ? 1 : 3) + Number(node.members.length > 0 || node.drawnAs !== node));
    const all = (this.entries ??= entriesOf(this.model)).filter((entry) => isIn(entry.all));
    const best = all.sort((one, other) => rank(one) - rank(other)).slice(0, MAX_MATCHES);
    this.matches = best.map((entry) => entry.node);
    const total = all.length > MAX_MATCHES ? `The first ${MAX_MATCHES} of ${counted(all.length, "node")}` : counted(all.length, "node");
    fill(this.list, element("p.quiet", {}, total), best.map((entry, index) => this.option(entry, index, terms)));
    this.show(query !== "");
    this.point(0);
  }

  /** @param {Entry} entry @param {number} index @param {string[]} terms */
  option({ node, names, lines }, index, terms) {
    const { phase, message } = node.ending;
    const wanted = terms.filter((term) => !names.includes(term));
    const line = wanted.length > 0 && (lines.find((each) => wanted.every((term) => folded(each).includes(term)))
      ?? lines.find((each) => folded(each).includes(wanted[0])));
    return element(
      "div",
      { id: `match-${index}`, role: "option", onclick: () => this.choose(node) },
      element("div.heading", {}, sign(phase), element("span.label", {}, node.label)),
      element("div.label.quiet", {}, line ? marked(line, wanted[0]) : plainLines([message || node.name]).join(" ")),
    );
  }

  /** @param {boolean} shown */
  show(shown) {
    this.list.hidden = !shown;
    this.input.ariaExpanded = String(shown);
  }

  /** @param {number} index */
  point(index) {
    this.index = clamp(index, 0, this.matches.length - 1);
    const options = this.list.querySelectorAll("[role=option]");
    options.forEach((option, each) => (option.ariaSelected = String(each === this.index)));
    this.input.setAttribute("aria-activedescendant", `match-${this.index}`);
    options[this.index]?.scrollIntoView({ block: "nearest" });
  }

  /** @param {KeyboardEvent} event */
  steer(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      this.point(this.index + step);
    } else if (event.key === "Enter" && !this.list.hidden && this.matches.length) {
      this.choose(this.matches[this.index]);
    }
  }

  /** @param {GraphNode} node */
  choose(node) {
    part(this.root, "graph").focus();
    this.model.reveal(node);
  }
}

/** @param {string} line @param {string} term */
function marked(line, term) {
  const text = visible(line.replaceAll("\t", " "));
  const at = Math.max(text.toLowerCase().indexOf(term), 0);
  const before = at > BEFORE_MATCH ? `…${text.slice(at - BEFORE_MATCH, at)}` : text.slice(0, at);
  return [before, element("mark", {}, text.slice(at, at + term.length)), text.slice(at + term.length)];
}
