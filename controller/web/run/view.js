// One run: the panels of view.html, around one model.

import { copyOf, element, fill, part, visible } from "../common/elements.js";
import { counted, dotted, moment } from "../common/format.js";
import { badge } from "../common/phases.js";
import { followAddress } from "./address.js";
import { Model } from "./model.js";
import { showCause } from "./panels/cause.js";
import { ExplanationPanel } from "./panels/explanation.js";
import { Graph } from "./panels/graph.js";
import { Search } from "./panels/search.js";
import { setUpSlider } from "./panels/slider.js";
import { Timeline } from "./panels/timeline.js";

/** @import { Address } from "./address.js" */
/** @import { Report } from "./types.js" */

/**
 * @param {HTMLElement} parent
 * @param {Report} report
 * @param {Address} address
 * @param {AbortSignal} [signal] Ends the view.
 */
export function showRun(parent, report, address, signal) {
  const root = parent.appendChild(copyOf("run-view"));
  const model = new Model(report);
  showHeader(root, model);
  model.on("data", () => showHeader(root, model));
  showCause(root, model);
  setUpControls(root, model, signal);
  setUpSlider(root, model);
  new Search(root, model);
  const panel = new ExplanationPanel(root, model);
  new Graph(root, model, signal);
  new Timeline(root, model);

  const follow = followAddress(model, address, signal);
  const notFound = part(root, "not-found");
  const showAddress = () => {
    notFound.hidden = !fill(notFound, follow()).textContent;
    panel.raise(model.chosen !== null);
  };
  model.on("move", () => (notFound.hidden = true));
  model.on("data", () => notFound.hidden || queueMicrotask(showAddress)); // A live run may have it by now.
  showAddress();
  return { root, model, showAddress };
}

/** @param {HTMLElement} root @param {Model} model */
function showHeader(root, { report, event }) {
  const { namespace, name, phase, uid, startedAt, finishedAt, nodes } = report.workflow;
  document.title = visible(`${name} · ${phase} · Tiphys`);
  const title = element("span.label", { title: dotted(`UID ${uid}`, report.head && `log head ${report.head}`) }, element("span.quiet", {}, `${namespace} / `), name);
  fill(part(root, "title"), title, badge(phase));
  const ending = finishedAt ? `ended ${moment(finishedAt)}` : `unfinished as of ${moment((report.events.at(-1) ?? event).time)}`;
  fill(part(root, "facts"), dotted(counted(nodes, "node"), startedAt && `started ${moment(startedAt)}`, ending));
}

/** @param {HTMLElement} root @param {Model} model @param {AbortSignal} [signal] */
function setUpControls(root, model, signal) {
  part(root, "open-all").onclick = () => model.openAll(true);
  part(root, "close-all").onclick = () => model.openAll(false);
  const enlarge = part(root, "enlarge");
  enlarge.onclick = () => (enlarge.ariaPressed = String(part(root, "panels").classList.toggle("enlarged")));
  const actions = new Map([
    ["/", () => part(root, "search").focus()],
    ["[", () => model.seek(model.seq - 1, "step")],
    ["]", () => model.seek(model.seq + 1, "step")],
  ]);
  document.addEventListener("keydown", (event) => {
    const action = actions.get(event.key);
    const isTyping = event.target instanceof Element && event.target.matches("textarea, input:not([type=range])");
    if (!action || isTyping || event.metaKey) return;
    event.preventDefault();
    action();
  }, { signal });
}
