// The root cause, or the outcome, at the top of the page.

import { button, element, fill, part } from "../../common/elements.js";
import { clock, number } from "../../common/format.js";
import { FAILURES } from "../../common/phases.js";
import { isOutput, lines, sentence } from "../../common/text.js";

/** @import { Model } from "../model.js" */
/** @import { GraphNode } from "../node.js" */

const MAX_NAMED = 4;

/** @param {HTMLElement} root @param {Model} model */
export function showCause(root, model) {
  const card = part(root, "cause");
  const title = element("h2", {});
  const draw = () => {
    card.dataset.phase = model.report.workflow.phase;
    fill(card, verdict(model, title), evidence(model));
  };
  draw();
  model.on("data", draw);
  model.on("change", () => {
    const { phase, finishedAt } = model.report.workflow;
    const seq = FAILURES.has(phase) ? model.rootCause.ending.seq : finishedAt ? model.top.ending.seq : model.report.events.length;
    const words = FAILURES.has(phase) ? "Root cause" : finishedAt ? "Outcome" : "Where it stands";
    fill(title, card.classList.toggle("ahead", model.seq < seq) ? `${words} · later, at event ${number(seq)}` : words);
  });
}

/** @param {Model} model @param {HTMLElement} title */
function verdict(model, title) {
  const { rootCause, top, report } = model;
  const { explanation, host } = rootCause.lastLife;
  const chain = model.links(explanation.chain);
  const first = chain.find((link) => link.seq === rootCause.ending.seq && link.basis !== "inferred") ?? chain.at(0);
  const where = [rootCause.name, host && `on ${host}`, first && `at ${clock(first.time)}, #${first.seq}`];
  const [headline, context] = rootCause === top
    ? [explanation.headline, first?.text ?? ""]
    : [first?.text ?? explanation.headline, where.filter(Boolean).join(" ")];
  const show = () => {
    model.seek(rootCause.ending.seq, "step");
    model.uncover(rootCause);
    model.tell("shape", rootCause);
    model.select(rootCause, "step");
  };
  return element("div.verdict", {},
    title,
    element("p.headline", {}, sentence(report.cause ?? headline)),
    element("p.quiet.context", { title: context }, sentence(context)),
    otherFailures(model),
    element("div.actions", {},
      rootCause !== top && button("Go to that moment", show),
      button("Explain the workflow", () => model.select(top))));
}

/** @param {Model} model */
function otherFailures(model) {
  const { rootCause, top, report } = model;
  /** @type {Set<GraphNode>} */
  const own = new Set();
  for (let node = rootCause; node.box; node = node.box) own.add(node);
  const failed = model.stepsIn(top, report.events.length).filter((node) => node.hasFailed);
  const others = failed.filter((node) => !own.has(node));
  const link = (/** @type {GraphNode} */ node) =>
    element("button.link.label", { title: node.name, onclick: () => model.reveal(node.members.findLast((each) => each.hasFailed) ?? node) }, node.shortLabel);
  return others.length > 0 && element("p.others", {},
    element("span", {}, `${number(others.length)}${others.length < failed.length ? " more" : ""} failed:`),
    others.slice(0, MAX_NAMED).map(link),
    others.length > MAX_NAMED && element("span", {}, "…"));
}

/**
 * What the step printed comes first, and has the most room.
 * @param {Model} model
 */
function evidence(model) {
  const links = model.links(model.report.outcome.explanation.chain).filter((link) => link.details.length).reverse();
  return links.sort((one, other) => Number(isOutput(other.details)) - Number(isOutput(one.details))).slice(0, 2).map((link) =>
    element("div.evidence", {}, element("p.quiet.context", { title: link.text }, sentence(link.text)), lines(link.details)));
}
