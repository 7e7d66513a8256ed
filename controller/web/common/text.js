// Sentences, and the lines that a step printed.

import { element, visible } from "./elements.js";

// A terminal's commands: those for colour and the cursor, those for titles and links, and the choice of a character set.
// eslint-disable-next-line no-control-regex
const TERMINAL_CODES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([0B])/g;
const QUOTED = /^\|( |$)/; // How an explanation marks a line of output.

/** @param {string} text */
export const withoutColours = (text) => text.replace(TERMINAL_CODES, "");

/**
 * Explanations put conditions and values between backticks.
 * @param {string} text
 */
export function sentence(text) {
  const parts = withoutColours(text).replaceAll("\t", " ").split(/`([^`]+)`/);
  return parts.map((each, index) => (index % 2 ? element("code", {}, each) : each));
}

/** @param {string[]} details */
export const isOutput = (details) => details.every((line) => QUOTED.test(line));

/**
 * As a terminal would leave them: a progress bar that returns to the start of its line shows only its last state.
 * @param {string[]} details
 */
export function plainLines(details) {
  const texts = isOutput(details) ? details.map((line) => line.replace(QUOTED, "")) : details;
  return texts.flatMap((text) => withoutColours(text).split("\n")).map((line) => line.split("\r").findLast(Boolean) ?? "");
}

/**
 * A step's output opens at its end, where the error is.
 * @param {string[]} details
 */
export function lines(details) {
  const text = document.createTextNode(visible(plainLines(details).join("\n"), "\t\n"));
  return element(isOutput(details) ? "div.lines.output" : "div.lines", {}, element("div", {}, text));
}
