// Trying an edited spec against a past run. Nothing is run: the engine decides again, with what the log says of each pod.

import { button, element, fill } from "../../common/elements.js";
import { duration } from "../../common/format.js";
import { badge } from "../../common/phases.js";
import { lines, sentence } from "../../common/text.js";
import { api } from "../api.js";
import { card, empty, problem, table, wordsOf } from "../parts/blocks.js";
import { link, runAddress, segments } from "../parts/links.js";

/** @import { Decision, Ending, ListedRun, WhatIf } from "../types.js" */

const MAX_UNKNOWNS = 20;
/** @type {Map<string, {spec: string, assume: string, result: WhatIf | null}>} By UID, so that an edit outlasts a look at the report. */
const drafts = new Map();

/** @param {HTMLElement} parent @param {ListedRun} run @param {AbortSignal} signal */
export async function showWhatIf(parent, run, signal) {
  /** @type {{spec: string, whyNoWhatIf: string}} */
  const recorded = await api(segments("runs", run.uid, "spec"), signal);
  const draft = drafts.get(run.uid) ?? { spec: recorded.spec, assume: "", result: null };
  drafts.set(run.uid, draft);
  const spec = editor({ id: "spec", "aria-label": "Spec", wrap: "off", readonly: recorded.whyNoWhatIf ? "" : null }, draft.spec);
  if (recorded.whyNoWhatIf) {
    fill(parent, element("div.stack", {}, element("p.notice", {}, `An edit cannot be tried against this run: ${recorded.whyNoWhatIf}.`), card("Spec", null, spec)));
    return;
  }
  const assume = editor({ id: "assume", rows: 2, placeholder: "NODE=OUTCOME on each line, such as load=Succeeded or load=[75, 0]" }, draft.assume);
  const result = element("div", { id: "result", "aria-live": "polite" });
  const submit = /** @type {HTMLButtonElement} */ (element("button.primary", { type: "submit", title: "Ctrl-Enter" }, "Try it"));

  const draw = () => fill(result, card("Result", null, draft.result ? outcome(run, draft.result, addAssumption) : empty(
    "Edit the spec, and try it. Nothing is run or changed. A pod does what it did in this run if the edited spec asks for the same pod, and any other needs an assumption.")));
  const edited = () => {
    Object.assign(draft, { spec: spec.value, assume: assume.value });
    result.classList.toggle("outdated", draft.result !== null);
  };
  const tryIt = async () => {
    if (submit.disabled) return;
    submit.disabled = true;
    Object.assign(draft, { spec: spec.value, assume: assume.value, result: null });
    result.classList.remove("outdated");
    fill(result, card("Result", null, empty("Deciding again…")));
    try {
      const assumptions = draft.assume.split("\n").map((line) => line.trim()).filter(Boolean);
      draft.result = await api(segments("runs", run.uid, "what-if"), signal, { spec: draft.spec, assume: assumptions });
      draw();
    } catch (error) {
      fill(result, problem(error));
      selectLine(spec, Number(/^spec:(\d+):/.exec(wordsOf(error))?.[1]));
    }
    submit.disabled = false;
    result.scrollIntoView({ block: "nearest" });
  };
  /** @param {string} text */
  function addAssumption(text) {
    assume.value = `${assume.value.trimEnd()}\n${text}`.trimStart();
    tryIt();
  }
  const reset = () => {
    [spec.value, assume.value, draft.result] = [recorded.spec, "", null];
    edited();
    draw();
  };

  const form = element("form", {}, card("Spec", [button("Reset", reset), submit], spec, element("label.field", {}, "Assumptions", assume)));
  form.oninput = edited;
  form.onsubmit = (event) => {
    event.preventDefault();
    tryIt();
  };
  form.onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) ? tryIt() : undefined;
  fill(parent, element("div.what-if", {}, form, result));
  draw();
}

/** @param {Record<string, unknown>} attributes @param {string} value */
const editor = (attributes, value) =>
  Object.assign(/** @type {HTMLTextAreaElement} */ (element("textarea", { spellcheck: false, autocapitalize: "off", ...attributes })), { value });

/** @param {HTMLTextAreaElement} area @param {number} number Counted from 1. */
function selectLine(area, number) {
  const all = area.value.split("\n");
  if (!(number <= all.length)) return;
  const start = all.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
  area.focus();
  area.setSelectionRange(start, start + all[number - 1].length);
  area.scrollTop = (area.scrollHeight * number) / all.length - area.clientHeight / 2;
}

/** @param {ListedRun} run @param {WhatIf} answer @param {(text: string) => void} assume */
function outcome(run, { recorded, supposed, isEdited, divergence, changes, unknowns, assumed, notes }, assume) {
  const verdict = !supposed.phase ? "How it would end is not known."
    : supposed.phase === recorded.phase ? `It would still end as ${supposed.phase}.` : `It would end as ${supposed.phase}.`;
  const list = (/** @type {string} */ title, /** @type {string[]} */ items) =>
    items.length > 0 && [element("h3", {}, title), items.map((each) => element("p", {}, sentence(each)))];
  const phase = (/** @type {string | null} */ value) => (value ? badge(value) : element("span.quiet", {}, "absent"));
  return element("div.stack.padded", {},
    element("p.headline", {}, verdict),
    !isEdited && element("p.quiet", {}, "The spec is as it was recorded."),
    element("div.pair", {}, ending("As recorded", recorded), ending("With the edit", supposed)),
    unknowns.length > 0 && element("h3", {}, "The log cannot say"),
    unknowns.slice(0, MAX_UNKNOWNS).map((each) => element("div", {},
      element("p", {}, element("strong", {}, each.node || "The workflow"), ": ", sentence(each.reason)),
      each.assume && element("button.wraps", { type: "button", onclick: () => assume(each.assume) }, `Assume ${each.assume}`))),
    unknowns.length > MAX_UNKNOWNS && element("p.quiet", {}, `There are ${unknowns.length - MAX_UNKNOWNS} more. One assumption may name their step or template.`),
    divergence ? [
      element("h3", {}, "Where it would first go another way", divergence.seq && [", at ", link(runAddress(run, { event: divergence.seq }), `event ${divergence.seq}`)]),
      element("div.pair", {}, decision("As recorded", divergence.recorded), decision("With the edit", divergence.supposed)),
      divergence.detail && lines([divergence.detail]),
    ] : element("p", {}, supposed.phase ? "Every decision would be the same." : "Every decision would be the same, as far as is known."),
    changes.length > 0 && [element("h3", {}, "Nodes that would end otherwise"), table(".changed", [
      ["Node", "name", (each) => (each.recorded ? link(runAddress(run, { node: each.node }), each.node) : each.node)],
      ["As recorded", "moment", (each) => phase(each.recorded)],
      ["With the edit", "moment", (each) => phase(each.supposed)],
    ], changes)],
    list("Assumed, and not from the log", Object.entries(assumed).slice(0, MAX_UNKNOWNS).map(([node, text]) => (text.startsWith(`${node}=`) ? text : `${node}: ${text}`))),
    list("Notes", notes));
}

/** @param {string} title @param {Ending} ended */
const ending = (title, { phase, message, durationMs }) =>
  element("div", {},
    element("p.quiet", {}, title),
    element("div.actions", {}, phase ? badge(phase) : "No end is known", durationMs !== null && `after ${duration(durationMs)}`),
    message && element("p", {}, sentence(message)));

/** @param {string} title @param {Decision | null} decided */
const decision = (title, decided) =>
  element("div", {},
    element("p.quiet", {}, title),
    element("p", {}, sentence(decided?.decision ?? "Nothing more")),
    decided && lines(decided.because.map((reason) => `after ${reason}`)));
