// A pipeline's history: a column for each run, oldest first, a row for each step, and how long each took.

import { element, svg } from "../../common/elements.js";
import { counted, dotted, duration, greatest, moment, number } from "../../common/format.js";
import { phaseWords, sign } from "../../common/phases.js";
import { tableBody } from "./blocks.js";
import { runAddress } from "./links.js";

/** @import { Cell, Grid, GridRun } from "../types.js" */

const TREND = { width: 140, height: 18, margin: 3 };
const COLUMNS_PER_DATE = 4;

/**
 * @param {Grid} grid
 * @param {(run: GridRun) => string} addressOf Where a run's bar leads.
 */
export function historyGrid(grid, addressOf) {
  const runs = grid.runs.toReversed();
  const longest = greatest(runs.map((run) => run.durationMs ?? 0));
  const bar = (/** @type {GridRun} */ run) => {
    const took = run.durationMs !== null && duration(run.durationMs);
    const title = dotted(run.name, run.phase, run.startedAt && moment(run.startedAt), took, run.manualRetries > 0 && "retried by hand", run.cause?.text);
    const height = `${(100 * (run.durationMs ?? 0)) / (longest || 1)}%`;
    return element("th", { scope: "col" }, element("a.run", { href: addressOf(run), title, "aria-label": title, "data-uid": run.uid, "data-phase": run.phase },
      element("span.took", {}, element("i", { style: { height } })), sign(run.phase)));
  };
  const row = (/** @type {string} */ step) => {
    const cells = runs.map((run) => (run.steps && Object.hasOwn(run.steps, step) ? run.steps[step] : null));
    return element("tr", {},
      element("th.step", { scope: "row", title: step }, element("div.label", {}, step)),
      runs.map((run, index) => element("td", {}, cell(run, step, cells[index]))),
      element("td.trend", {}, trend(cells)));
  };
  const head = element("tr", {},
    element("th.step.axis", {}, element("div.quiet", {}, duration(longest)), element("div", {}, "Whole run")),
    runs.map(bar),
    element("th.trend.quiet", { scope: "col" }, "Duration when it passed"));
  const dates = element("tr.dates", { "aria-hidden": true }, element("td.step", {}), datesOf(runs).map((date) => element("td", {}, element("span.quiet", {}, date))));
  return element("table.grid", {}, element("thead", {}, dates, head), tableBody(grid.steps, row));
}

/**
 * Every few columns, the day or else the time.
 * @param {GridRun[]} runs
 */
function datesOf(runs) {
  let shown = "";
  return runs.map(({ startedAt }, index) => {
    if (index % COLUMNS_PER_DATE || !startedAt) return "";
    const day = new Date(startedAt).toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });
    return day === shown ? moment(startedAt).slice(11, 16) : (shown = day);
  });
}

/** @param {GridRun} run @param {string} step @param {Cell | null} found */
function cell(run, step, found) {
  if (!found) return element("span.absent", { title: run.steps ? `${run.name} has not run ${step}` : `The events of ${run.name} cannot be read` }, !run.steps && "?");
  const { phase, node, message, items, failed, retries, durationMs } = found;
  const title = dotted(
    `${step} in ${run.name}`, phaseWords(phase), durationMs !== null && duration(durationMs),
    items > 1 && (failed ? `${number(failed)} of ${number(items)} failed` : counted(items, "item")),
    retries > 0 && counted(retries, "retry", "retries"), message,
  );
  const isRetried = phase === "Succeeded" && retries > 0;
  const properties = { href: runAddress(run, { node }), title, "aria-label": title, "data-phase": isRetried ? "Retried" : phase };
  return element("a.cell", properties, isRetried ? "↻" : sign(phase).textContent);
}

/** @param {(Cell | null)[]} cells */
function trend(cells) {
  const passes = cells.flatMap((each, index) => (each?.phase === "Succeeded" && each.durationMs !== null ? [[index, each.durationMs]] : []));
  if (!passes.length) return null;
  const { width, height, margin } = TREND;
  const longest = greatest(passes.map(([, took]) => took)) || 1;
  const points = passes.map(([index, took]) =>
    [margin + ((width - 2 * margin) * index) / Math.max(cells.length - 1, 1), height - margin - ((height - 2 * margin) * took) / longest]);
  const [cx, cy] = points[points.length - 1];
  const [first, last] = [passes[0][1], passes[passes.length - 1][1]].map(duration);
  return element("div.heading", { title: `From ${first} to ${last}, and at most ${duration(longest)}` },
    svg("svg", { width, height, "aria-hidden": true },
      svg("polygon", { points: [[points[0][0], height], ...points, [cx, height]].join(" ") }),
      svg("polyline", { points: points.join(" ") }),
      svg("circle", { cx, cy, r: 2 })),
    element("span.quiet", {}, last));
}

export const gridLegend = () =>
  [["Succeeded", "✓", "passed"], ["Retried", "↻", "passed after a retry"], ["Failed", "✕", "failed"], ["Omitted", "–", "did not run"]]
    .map(([phase, mark, words]) => element("span.count", {}, element("span.cell", { "data-phase": phase }, mark), words));
