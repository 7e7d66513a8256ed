// A pipeline: its history, its trends, its flaky steps, and what has changed since its last good run.

import { element, fill } from "../../common/elements.js";
import { number } from "../../common/format.js";
import { FAILURES, badge } from "../../common/phases.js";
import { sentence } from "../../common/text.js";
import { api } from "../api.js";
import { card, empty, problem, setTitle, table } from "../parts/blocks.js";
import { showDiff } from "../parts/diff.js";
import { FIGURE_COLUMNS, median, periodOf, seconds, share } from "../parts/figures.js";
import { gridLegend, historyGrid } from "../parts/grid.js";
import { link, picked, pipelineAddress, runAddress, segments, withQuery } from "../parts/links.js";

/** @import { Child } from "../../common/elements.js" */
/** @import { Context, Grid, ListedRun, PipelineFigures, Statistics } from "../types.js" */

/** @param {Context} context */
export async function showPipeline(context) {
  const { root, path: [namespace, pipelineKind, pipeline], query, signal } = context;
  const named = { namespace, pipelineKind, pipeline };
  const period = picked(query, ["since", "until"]);
  const selection = { namespace, pipeline: `${pipelineKind}/${pipeline}`, ...period };
  const after = query.get("after");
  setTitle(pipeline);
  const [totals, history, chosen, changes, steps] = Array.from({ length: 5 }, () => element("div", {}));
  fill(root, element("div.page", {},
    element("div.title-bar", {},
      element("h1", {}, element("span.label", {}, element("span.quiet", {}, `${namespace} / `), pipeline)),
      element("span.quiet", {}, pipelineKind),
      link(withQuery("/", selection), "Its runs"),
      link(withQuery("/causes", selection), "Its failures by cause")),
    totals, history, steps, changes));

  /** @type {Promise<Statistics>} */
  const statistics = api(withQuery("/stats", selection), signal);
  statistics.catch(() => {}); // It is reported below, unless the history fails too.
  /** @type {Grid} */
  const grid = await api(withQuery(segments("pipelines", namespace, pipelineKind, pipeline), { after }), signal);
  if (!grid.runs.length) {
    fill(history, card("History", null, empty("The log has no runs of this pipeline.")));
    return;
  }
  const scroller = element("div.grid-scroller", {}, historyGrid(grid, (run) => pipelineAddress(named, { ...period, after, run: run.uid })));
  const pages = [
    grid.next && link(pipelineAddress(named, { ...period, after: grid.next }), "‹ Older"),
    after && link(pipelineAddress(named, period), "Newest ›"),
  ];
  fill(history, card("History", [element("span.legend", {}, gridLegend()), ...pages], scroller, chosen));

  let comparing = new AbortController();
  signal.addEventListener("abort", () => comparing.abort());
  const latestFailure = grid.runs.find((each) => FAILURES.has(each.phase)) ?? grid.runs[0];
  const choose = (/** @type {ListedRun} */ run) => {
    for (const bar of scroller.querySelectorAll("a.run")) bar.ariaCurrent = String(bar.getAttribute("data-uid") === run.uid);
    fill(chosen, summaryOf(run));
    comparing.abort();
    comparing = new AbortController();
    return showDiff(changes, run.uid, null, comparing.signal);
  };
  context.follow = (next) => {
    const run = next.get("run") ? grid.runs.find((each) => each.uid === next.get("run")) : latestFailure;
    if (!run || ["after", "since", "until"].some((name) => next.get(name) !== query.get(name))) return false;
    choose(run);
    return true;
  };
  const uid = query.get("run");
  // A run's own page links here, however old it is.
  const compared = choose(uid ? (grid.runs.find((each) => each.uid === uid) ?? (await api(segments("runs", uid), signal))) : latestFailure);
  const current = scroller.querySelector("[aria-current=true]")?.parentElement;
  scroller.scrollLeft = (current?.offsetLeft ?? 0) - scroller.clientWidth + 100;
  try {
    showFigures(totals, steps, await statistics);
  } catch (error) {
    fill(totals, problem(error));
  }
  await compared;
}

/** @param {ListedRun} run */
const summaryOf = (run) =>
  element("p.chosen", {}, link(runAddress(run), run.name), badge(run.phase), element("span", {}, sentence(run.cause?.text ?? "")));

/** @param {HTMLElement} totals @param {HTMLElement} steps @param {Statistics} statistics */
function showFigures(totals, steps, statistics) {
  const figures = statistics.pipelines.at(0);
  if (!figures) {
    fill(totals, element("p.quiet", {}, `None of its runs ended from ${periodOf(statistics)}.`));
    return;
  }
  const tile = (/** @type {string} */ title, /** @type {Child} */ value) =>
    element("div.card.tile", {}, element("h2", {}, title), element("p", {}, value));
  fill(totals,
    element("div.tiles", {},
      tile("Runs", number(figures.runs)),
      tile("Failed", share(figures.failed, figures.runs)),
      tile("With a flaky step", share(figures.flaky, figures.runs)),
      tile("Median", median(figures)),
      tile("95th percentile", seconds(figures.p95Seconds)),
      tile("Lost to failures", figures.lost.attempts ? seconds(figures.lost.seconds) : "–")),
    element("p.period.quiet", {}, `Of the runs that ended from ${periodOf(statistics)}.`));
  fill(steps, flakySteps(figures));
}

/** @param {PipelineFigures} figures */
function flakySteps({ steps }) {
  const flaky = steps.filter((step) => step.flaky).sort((one, other) => other.flaky - one.flaky);
  const tableOf = (/** @type {typeof steps} */ rows) => table(".figures", [["Step", "name", (each) => each.step], ...FIGURE_COLUMNS], rows);
  return card("Flaky steps", "They failed, and later passed on the same inputs.",
    flaky.length ? tableOf(flaky) : empty("No step was flaky in this period."),
    steps.length > flaky.length && element("details", {}, element("summary", {}, "The other steps"), tableOf(steps.filter((step) => !step.flaky))));
}
