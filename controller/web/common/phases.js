// Argo's phases, and those that the page adds for a node that is not in the status. Each has a sign as well as a colour.

import { element } from "./elements.js";

export const FAILURES = new Set(["Failed", "Error"]);
export const UNFINISHED = new Set(["Queued", "Pending", "Running"]);

/** @type {Record<string, string>} */
const SIGNS = {
  Succeeded: "✓", Failed: "✕", Error: "!", Running: "▸", Pending: "…", Queued: "‖", Interrupted: "‖",
  Skipped: "»", Omitted: "–", Dropped: "–", NotFired: "–", Wiped: "↺", Unstarted: "",
};
/** @type {Record<string, string>} */
const WORDS = { Unstarted: "Not started yet", Wiped: "Wiped by a retry", Dropped: "Never started", NotFired: "Not fired" };

/** @param {string} phase */
export const phaseWords = (phase) => WORDS[phase] ?? phase;

/** @param {string} phase */
export const sign = (phase) => element("span.sign", { "data-phase": phase, "aria-hidden": true }, SIGNS[phase] ?? "?");

/** @param {string} phase */
export const badge = (phase) => element("span.badge", { "data-phase": phase }, sign(phase), phaseWords(phase));
