// The statistics of a pipeline or a step, as cells of a table.

import { element } from "../../common/elements.js";
import { counted, duration, moment, number } from "../../common/format.js";

/** @import { Child } from "../../common/elements.js" */
/** @import { Figures, Statistics } from "../types.js" */

const NOTABLE_CHANGE = 0.1;

/** @param {number | null} value */
export const seconds = (value) => (value === null ? "–" : duration(value * 1000));

/** @param {number} count @param {number} total */
export const share = (count, total) =>
  [number(count), count > 0 && element("span.quiet", {}, ` (${count / total < 0.005 ? "<1" : Math.round((100 * count) / total)}%)`)];

/** @param {Figures} figures */
export function median({ medianSeconds: now, previous: { medianSeconds: before } }) {
  const change = now !== null && before ? now / before - 1 : 0;
  const title = `It was ${seconds(before)} in the period before`;
  const words = ` ${change > 0 ? "▲" : "▼"} ${Math.round(Math.abs(change) * 100)}%`;
  return [seconds(now), Math.abs(change) >= NOTABLE_CHANGE && element(change > 0 ? "span.worse" : "span.better", { title }, words)];
}

/** @type {[string, string, (figures: Figures) => Child][]} */
export const FIGURE_COLUMNS = [
  ["Runs", "figure", (each) => number(each.runs)],
  ["Failed", "figure", (each) => share(each.failed, each.runs)],
  ["Flaky", "figure", (each) => share(each.flaky, each.runs)],
  ["Median", "figure", median],
  ["95th percentile", "figure", (each) => seconds(each.p95Seconds)],
  ["Lost to failures", "figure", (each) => (each.lost.attempts ? seconds(each.lost.seconds) : "–")],
];

/** @param {Statistics} statistics */
export const periodOf = ({ since, until }) => `${moment(since).slice(0, 16)} to ${moment(until).slice(0, 16)} UTC`;

/** @param {Statistics} statistics */
export function totals(statistics) {
  const { runs, failed, unreadable } = statistics;
  const leftOut = unreadable ? `; ${number(unreadable)} more cannot be read` : "";
  return `${counted(runs, "run")} ended from ${periodOf(statistics)}, and ${number(failed)} failed${leftOut}.`;
}
