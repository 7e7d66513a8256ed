// Keeping a view up to date while it is shown. A hidden tab asks for nothing, since a browser has few connections.

import { ApiError, api, sleep } from "./api.js";
import { segments, withQuery } from "./parts/links.js";

/** @import { Report } from "../run/types.js" */

const PAUSE = { least: 500, closed: 15_000, failed: 5000, list: 10_000 };
const SHARE_OF_TIME = 3; // A report that is slow to make is asked for less often.

/**
 * Calls `step` again and again. It says how long to wait.
 * @param {AbortSignal} signal
 * @param {number} pause Before the first.
 * @param {(signal: AbortSignal) => Promise<number>} step
 * @param {(error: unknown) => void} onError After a refusal, nothing more is asked.
 */
async function repeat(signal, pause, step, onError) {
  while (!signal.aborted) {
    const round = new AbortController();
    for (const [target, name] of /** @type {const} */ ([[document, "visibilitychange"], [signal, "abort"]])) {
      target.addEventListener(name, () => round.abort(), { signal: round.signal });
    }
    try {
      if (document.hidden) await new Promise((resolve) => round.signal.addEventListener("abort", resolve));
      await sleep(pause, round.signal);
      pause = await step(round.signal);
    } catch (error) {
      pause = round.signal.aborted ? 0 : PAUSE.failed;
      if (round.signal.aborted) continue;
      onError(error);
      if (error instanceof ApiError && [401, 403, 404].includes(error.status)) return;
    } finally {
      round.abort();
    }
  }
}

/**
 * A run that has ended is followed too, since `argo retry` may start it again.
 * @param {Report} first
 * @param {AbortSignal} signal
 * @param {{onReport: (report: Report) => void, onState: (isOpen: boolean) => void, onError: (error: unknown) => void}} listeners
 */
export function followRun(first, signal, { onReport, onState, onError }) {
  const path = segments("runs", first.workflow.uid);
  let events = first.events.length;
  let isOpen = false; // Until that is known, the server is not asked to wait.
  return repeat(signal, 0, async (round) => {
    const now = await api(withQuery(`${path}/changes`, { events: isOpen ? events : 0 }), round);
    onState((isOpen = !now.closed));
    if (now.events === events) return isOpen ? PAUSE.least : PAUSE.closed;
    const began = performance.now();
    /** @type {Report} */
    const report = await api(`${path}/report`, round);
    events = report.events.length;
    onReport(report);
    onState(isOpen);
    return Math.max(PAUSE.least, (performance.now() - began) * SHARE_OF_TIME);
  }, onError);
}

/**
 * Shows an answer, and again whenever it has changed.
 * @template T
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {(answer: T) => void} show
 * @param {(error: unknown) => void} onError It is given null when all is well again.
 */
export async function keepShowing(path, signal, show, onError) {
  let shown = "";
  const refresh = async (/** @type {AbortSignal} */ round) => {
    const answer = await api(path, round);
    if (shown !== (shown = JSON.stringify(answer))) show(answer);
    onError(null);
    return PAUSE.list;
  };
  repeat(signal, await refresh(signal), refresh, onError);
}
