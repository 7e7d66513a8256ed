// The position in the log, the event there, and how many steps were in each phase.

import { element, fill, inputPart, oncePerFrame, part } from "../../common/elements.js";
import { clock, counted, moment, number } from "../../common/format.js";
import { FAILURES, phaseWords, sign } from "../../common/phases.js";
import { withoutColours } from "../../common/text.js";

/** @import { Model } from "../model.js" */

const MARKS_ACROSS = 300;

/** @param {HTMLElement} root @param {Model} model */
export function setUpSlider(root, model) {
  const slider = inputPart(root, "slider");
  slider.oninput = () => model.seek(slider.valueAsNumber, "step");
  part(root, "earlier").onclick = () => model.seek(model.seq - 1, "step");
  part(root, "later").onclick = () => model.seek(model.seq + 1, "step");
  const measure = () => {
    slider.max = String(model.report.events.length);
    drawMarks(root, model);
  };
  measure();
  model.on("data", measure);
  model.on("change", () => (slider.valueAsNumber = model.seq));
  model.on("change", oncePerFrame(() => {
    drawEvent(root, model);
    drawTally(root, model);
  }));
}

/** @param {HTMLElement} root @param {Model} model */
function drawEvent(root, model) {
  const { time, kind, text = "", node } = model.event;
  const subject = model.nodeAt(node);
  const position = `Event ${number(model.seq)} of ${number(model.report.events.length)}`;
  part(root, "slider").ariaValueText = `${position}, ${kind}`;
  fill(part(root, "position"), element("strong", {}, position), element("time.quiet", { title: moment(time) }, clock(time)));
  fill(
    part(root, "event"),
    element("strong", {}, kind),
    subject && element("button.link.label", { title: subject.name, onclick: () => model.reveal(subject) }, subject.label),
    element("span.label.quiet", { title: text }, withoutColours(text)),
  );
}

/** @param {HTMLElement} root @param {Model} model */
function drawTally(root, model) {
  const attempts = model.nodes.filter((node) => node.box?.type === "Retry" && node !== node.box.members[0]);
  const retries = attempts.filter((node) => !["Unstarted", "Wiped"].includes(model.statusOf(node).phase)).length;
  fill(
    part(root, "tally"),
    model.tally(model.stepsIn(model.top, model.seq)).map(([phase, count]) =>
      element("span.count", {}, sign(phase), `${number(count)} ${phaseWords(phase).toLowerCase()}`)),
    retries > 0 && element("span.count", {}, counted(retries, "retry", "retries")),
  );
}

/** @param {HTMLElement} root @param {Model} model */
function drawMarks(root, { nodes, report }) {
  /** @param {string} selector @param {number[]} seqs */
  const marks = (selector, seqs) => {
    const places = new Set(seqs.map((seq) => Math.round(((seq - 1) / (report.events.length - 1)) * MARKS_ACROSS)));
    return [...places].map((place) => element(selector, { style: { left: `${(place / MARKS_ACROSS) * 100}%` } }));
  };
  const lives = nodes.filter((node) => node.drawnAs === node && !node.members.length).flatMap((node) => node.lives);
  const failures = lives.flatMap((life) => life.changes).filter((change) => FAILURES.has(change.phase));
  const retries = lives.flatMap((life) => life.wiped ?? []);
  fill(part(root, "marks"), marks("i.failure", failures.map((change) => change.seq)), marks("i.retry", retries));
}
