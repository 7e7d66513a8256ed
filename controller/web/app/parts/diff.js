// A run beside another, which is usually the last that succeeded.

import { element, fill } from "../../common/elements.js";
import { counted, dotted, duration, moment } from "../../common/format.js";
import { badge } from "../../common/phases.js";
import { sentence } from "../../common/text.js";
import { ApiError, api } from "../api.js";
import { card, empty, problem, tableBody } from "./blocks.js";
import { sideBySide } from "./changed-lines.js";
import { link, runAddress, segments, withQuery } from "./links.js";

/** @import { Child } from "../../common/elements.js" */
/** @import { Change, Diff, StepDifference, StepOutcome } from "../types.js" */
/** @typedef {[name: Child, before: Child, after: Child]} Row */

const ROWS_AT_FIRST = 12;
const SECOND = 1000;

/**
 * @param {HTMLElement} parent
 * @param {string} uid
 * @param {string | null} other The UID of the run to compare with, if it is not the last success.
 * @param {AbortSignal} signal
 */
export async function showDiff(parent, uid, other, signal) {
  const title = other ? "Changes from another run" : "Changes since the last good run";
  fill(parent, card(title, null, empty("Comparing…")));
  try {
    fill(parent, card(title, null, diffTable(await api(withQuery(segments("runs", uid, "diff"), { other }), signal), !other)));
  } catch (error) {
    if (signal.aborted) return;
    const hasNone = error instanceof ApiError && error.status === 404;
    fill(parent, hasNone ? card(title, null, empty(error.message)) : problem(error, () => showDiff(parent, uid, other, signal)));
  }
}

/** @param {Diff} diff @param {boolean} isLastSuccess */
function diffTable(diff, isLastSuccess) {
  const heading = (/** @type {string} */ words, /** @type {Diff["before"]} */ run) =>
    element("th", { scope: "col" },
      element("div.quiet", {}, words),
      element("div.actions", {}, link(runAddress(run), run.name), badge(run.phase)),
      element("div.quiet", {}, dotted(run.startedAt && moment(run.startedAt), duration(run.durationMs))));
  /** @type {[string, Row[]][]} */
  const submitted = [
    ["Spec", diff.spec.map((each) => changeRow(named(each.path, each.source), each))],
    ["Parameters", diff.parameters.map((each) => changeRow(each.name, each))],
    ["ConfigMap values", diff.configMaps.map((each) => changeRow(named(each.key, each.configMap), each))],
    ["Images", diff.images.map(({ container, steps, before, after }) =>
      changeRow(named(container, steps.join(", ")), { before: imageOf(before), after: imageOf(after) }))],
  ];
  /** @type {[string, Row[]][]} */
  const sections = [
    ...submitted,
    ["Steps that differ, in the order of their start", diff.steps.flatMap((step) => stepRows(diff, step))],
    ["Slower", diff.slower.map((step) => slowerRow(diff, step))],
  ];
  const same = submitted.filter(([, rows]) => !rows.length).map(([title]) => (title === "Spec" ? "the spec" : title.replace(/^[PI]/, (first) => first.toLowerCase())));
  const notes = [
    same.length > 0 && `No change in ${new Intl.ListFormat("en-GB", { type: "disjunction" }).format(same)}.`,
    !diff.steps.length && "No step's inputs or outcome differ.",
    !diff.slower.length && "No step got slower.",
    ...diff.notes,
  ];
  const line = (/** @type {Row} */ [name, before, after]) =>
    element("tr", {}, element("th", { scope: "row" }, name), element("td", {}, before), element("td", {}, after));
  return [
    element("table.diff", {},
      element("thead", {}, element("tr", {}, element("td", {}), heading(isLastSuccess ? "Last good run" : "Other run", diff.before), heading("This run", diff.after))),
      sections.filter(([, rows]) => rows.length).map(([title, rows]) => {
        const body = tableBody(rows, line, ROWS_AT_FIRST);
        body.prepend(element("tr.group", {}, element("th", { colspan: 3, scope: "rowgroup" }, element("h3", {}, title))));
        return body;
      })),
    element("div.notes.quiet", {}, notes.map((note) => note && element("p", {}, sentence(note)))),
  ];
}

/** @param {Child} name @param {string} where */
const named = (name, where) => element("div", {}, element("div", {}, name), element("div.quiet", {}, where));

/** @param {{name: string, digest: string}} image */
const imageOf = ({ name, digest }) => (digest && !name.endsWith(digest) ? `${name}\n${digest}` : name);

/** @param {Child} name @param {Change} change @returns {Row} */
function changeRow(name, { before, after }) {
  const [one, other] = sideBySide(before, after);
  return [name, one, other];
}

/** @param {Diff} diff @param {StepDifference} step @returns {Row[]} */
function stepRows(diff, { step, node, inputs, outputs, before, after }) {
  const within = (/** @type {string} */ words) => element("div.within", {}, words);
  return [
    [link(runAddress(after ? diff.after : diff.before, { node }), step || diff.after.name), outcome(before), outcome(after)],
    ...inputs.map((each) => changeRow(within(each.source ? `${each.name}, from ${each.source}` : each.name), each)),
    ...outputs.map((each) => changeRow(within(`output ${each.name}`), each)),
  ];
}

/** @param {StepOutcome | null} found */
function outcome(found) {
  if (!found) return element("span.quiet", {}, "did not run");
  const { phase, exitCode, attempts, cached, message } = found;
  const facts = dotted(exitCode && exitCode !== "0" && `exit code ${exitCode}`, attempts > 1 && counted(attempts, "attempt"), cached && "cached");
  return [element("div.actions", {}, badge(phase), element("span.quiet", {}, facts)), message && element("p", {}, sentence(message))];
}

/** @param {Diff} diff @param {Diff["slower"][number]} step @returns {Row} */
function slowerRow(diff, { step, node, beforeMs, afterMs, stages, onCriticalPath }) {
  const grown = stages.filter((each, index) => !index || each.afterMs - each.beforeMs >= SECOND);
  const where = grown.map((each) => `${each.stage} +${duration(each.afterMs - each.beforeMs)}`).join(", ");
  return [
    link(runAddress(diff.after, { node }), step || diff.after.name),
    duration(beforeMs),
    [duration(afterMs), element("span.quiet", {}, ` · ${dotted(where, !onCriticalPath && "not on the critical path")}`)],
  ];
}
