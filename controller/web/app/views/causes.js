// Failures grouped by their cause, over the namespaces that the reader may list.

import { element, fill } from "../../common/elements.js";
import { dotted, greatest, number } from "../../common/format.js";
import { sentence } from "../../common/text.js";
import { api } from "../api.js";
import { empty, setTitle, table, when } from "../parts/blocks.js";
import { seconds, totals } from "../parts/figures.js";
import { filterForm } from "../parts/filters.js";
import { link, picked, pipelineLink, runAddress, withQuery } from "../parts/links.js";

/** @import { CauseGroup, Context, Statistics } from "../types.js" */

const FILTERS = ["namespace", "pipeline", "selector", "since", "until"];
const MAX_CAUSES = 200;
const NAMED_PIPELINES = 3;
/** @type {Record<string, string>} By the kinds of controller/engine/causes/cause.py. */
const KINDS = {
  config: "Configuration", deleted: "Pod deleted", "exit-code": "Exit code", image: "Image", "input-artifact": "Input artifact",
  lock: "Lock", memory: "Out of memory", node: "Kubernetes node", other: "Other", output: "Output", preempted: "Preempted",
  probe: "Probe", quota: "Quota", refused: "Refused", scheduling: "Scheduling", start: "Could not start", stopped: "Stopped",
  "storage-limit": "Storage limit", suspended: "Suspended", timeout: "Timeout", volume: "Volume",
};

/** @param {Context} context */
export async function showCauses({ root, query, signal }) {
  setTitle("Failures by cause");
  const page = element("div.page", {}, element("h1", {}, "Failures by cause"), filterForm(FILTERS, query));
  fill(root, page);
  /** @type {Statistics} */
  const statistics = await api(withQuery("/stats", { ...picked(query, FILTERS), limit: MAX_CAUSES }), signal);
  const { causes } = statistics;
  page.append(
    element("p.quiet", {}, totals(statistics), causes.length === MAX_CAUSES && ` These are the worst ${MAX_CAUSES} causes.`),
    element("div.card", {}, causes.length ? causeTable(causes, picked(query, ["since", "until"])) : empty("Nothing failed in this period.")),
  );
}

/** @param {CauseGroup[]} causes @param {Record<string, string[]>} period */
function causeTable(causes, period) {
  const most = greatest(causes.map((each) => each.failedRuns)) || 1;
  return table(".causes", [
    ["Cause", "cause", ({ kind, subject, step, host, text, lost }) => [
      element("strong", {}, dotted(KINDS[kind] ?? kind, subject || step)),
      host && host !== subject && element("span.quiet", {}, ` ${lost.attempts > 1 ? "always on" : "on"} ${host}`),
      element("div.clamped", { title: text }, sentence(text)),
    ]],
    ["Runs failed", "figure", ({ failedRuns }) =>
      [number(failedRuns), element("div.meter", {}, element("i", { style: { width: `${(100 * failedRuns) / most}%` } }))]],
    ["Runs affected", "figure", (each) => number(each.runs)],
    ["Time lost", "figure", (each) => (each.lost.attempts ? seconds(each.lost.seconds) : "–")],
    ["Pipelines", "pipeline", ({ pipelines }) => {
      const links = pipelines.map((each) => element("div", {}, element("span.quiet", {}, `${each.namespace} / `), pipelineLink(each, period)));
      const rest = links.slice(NAMED_PIPELINES);
      return [links.slice(0, NAMED_PIPELINES), rest.length > 0 && element("details", {}, element("summary", {}, `${number(rest.length)} more`), rest)];
    }],
    ["Latest (UTC)", "moment", ({ lastRun, lastAt, step }) =>
      [lastRun && element("div", {}, link(runAddress(lastRun, { step }), lastRun.name)), element("span.quiet", {}, when(lastAt))]],
  ], causes);
}
