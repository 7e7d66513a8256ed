// The runs that the reader may list, newest first, each failure with its cause.

import { element, fill } from "../../common/elements.js";
import { duration } from "../../common/format.js";
import { badge } from "../../common/phases.js";
import { sentence } from "../../common/text.js";
import { namespaces } from "../api.js";
import { keepShowing } from "../live.js";
import { empty, setTitle, table, when, wordsOf } from "../parts/blocks.js";
import { filterForm } from "../parts/filters.js";
import { link, picked, pipelineLink, runAddress, withQuery } from "../parts/links.js";

/** @import { Context, ListedRun } from "../types.js" */

const FILTERS = ["namespace", "pipeline", "phase", "selector", "since", "until"];
const PER_PAGE = 50;

/** @param {Context} context */
export async function showRuns({ root, query, signal }) {
  setTitle("Runs");
  const filters = picked(query, FILTERS);
  const after = query.get("after");
  const results = element("div", {});
  const stale = element("p.notice", { role: "status", hidden: "" });
  fill(root, element("div.page", {}, element("h1", {}, "Runs"), filterForm(FILTERS, query), stale, results));

  /** @param {{runs: ListedRun[], next: string | null}} page */
  const show = ({ runs, next }) => fill(
    results,
    element("div.card", {}, runs.length ? runTable(runs) : nothing(Object.values(filters).flat().length > 0)),
    element("nav.pages", { "aria-label": "Pages" },
      after && link(withQuery("/", filters), "‹ Newest"),
      next && link(withQuery("/", { ...filters, after: next }), "Older ›")),
  );
  await keepShowing(withQuery("/runs", { ...filters, after, limit: PER_PAGE }), signal, show, (error) => {
    fill(stale, `This list may be out of date. ${wordsOf(error)}`).hidden = !error;
  });
}

/** @param {boolean} isFiltered */
function nothing(isFiltered) {
  const message = empty(isFiltered ? "No run matches." : "There are no runs yet.");
  namespaces().then((all) => all.length || fill(message, "The log has no runs in any namespace in which you may list Workflows."));
  return message;
}

/** @param {ListedRun[]} runs */
function runTable(runs) {
  return table(".runs", [
    ["Phase", "phase", (run) => badge(run.phase)],
    ["Run", "name", (run) => [link(runAddress(run), run.name), element("div.quiet", {}, run.namespace)]],
    ["Cause", "cause", (run) => element("div.clamped", { title: run.cause?.text }, sentence(run.cause?.text ?? run.message))],
    ["Pipeline", "pipeline", (run) => pipelineLink(run)],
    ["Started (UTC)", "moment", (run) => when(run.startedAt)],
    ["Took", "figure", ({ startedAt, finishedAt }) => startedAt && finishedAt && duration(Date.parse(finishedAt) - Date.parse(startedAt))],
  ], runs);
}
