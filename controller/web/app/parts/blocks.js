// The cards, tables and messages that the views are made of.

import { button, element, visible } from "../../common/elements.js";
import { counted, moment, number } from "../../common/format.js";
import { sentence } from "../../common/text.js";

/** @import { Child } from "../../common/elements.js" */

const ROWS_AT_FIRST = 100;

/** @param {string} words */
export const setTitle = (words) => (document.title = visible(`${words} · Tiphys`));

/** @param {string} title @param {Child} aside @param {Child[]} children */
export const card = (title, aside, ...children) =>
  element("section.card.section", { "aria-label": title },
    element("div.section-bar", {}, element("h2", {}, title), aside && element("div.aside.quiet", {}, aside)), ...children);

/** @param {Child[]} children */
export const empty = (...children) => element("p.empty.quiet", {}, ...children);

/** @param {unknown} error */
export const wordsOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error @param {() => void} [tryAgain] */
export const problem = (error, tryAgain) =>
  element("div.card.error", { role: "alert" }, element("p", {}, sentence(wordsOf(error))), tryAgain && button("Try again", tryAgain));

/**
 * On a narrow screen each row becomes a block, in which a cell is preceded by its column's title.
 * @template Row
 * @param {string} selector
 * @param {[title: string, className: string, cell: (row: Row) => Child][]} columns
 * @param {Row[]} rows
 */
export function table(selector, columns, rows) {
  const line = (/** @type {Row} */ row) =>
    element("tr", {}, columns.map(([title, name, cell]) => element(`td.${name}`, { "data-title": title }, cell(row))));
  const head = element("tr", {}, columns.map(([title, name]) => element(`th.${name}`, { scope: "col" }, title)));
  return element(`table.list${selector}`, {}, element("thead", {}, head), tableBody(rows, line));
}

/**
 * Of many rows, the rest come at a click.
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => HTMLElement} line
 */
export function tableBody(rows, line, atFirst = ROWS_AT_FIRST) {
  const body = element("tbody", {}, rows.slice(0, atFirst).map(line));
  if (rows.length <= atFirst) return body;
  const showRest = () => {
    body.lastChild?.remove();
    for (const row of rows.slice(atFirst)) body.append(line(row));
  };
  body.append(element("tr.more", {}, element("td", { colspan: 1000 }, button(`Show ${number(rows.length - atFirst)} more`, showRest))));
  return body;
}

/** @param {string | null} time */
export function when(time) {
  if (!time) return null;
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  const ago = minutes < 1 ? "just now" : `${minutes < 120 ? counted(minutes, "minute") : minutes < 2880 ? counted(Math.floor(minutes / 60), "hour") : counted(Math.floor(minutes / 1440), "day")} ago`;
  return element("time", { datetime: time, title: ago }, moment(time).slice(0, 16));
}
