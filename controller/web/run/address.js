// The selected node and event as parameters of the page's address, so that a link and Back lead to them.

/** @import { Model } from "./model.js" */
/**
 * @typedef {object} Address Where the parameters are kept.
 * @property {() => URLSearchParams} read
 * @property {(parameters: URLSearchParams, replace: boolean) => void} write
 */

export const POSITION = ["node", "pod", "step", "event"];
const THE_WORKFLOW = "."; // No node has this name.
const PAUSE = 150; // Browsers limit how often a page may change its address.

/**
 * Returns a function that shows what the address names, and says what of it the run lacks.
 * @param {Model} model
 * @param {Address} address
 * @param {AbortSignal} [signal]
 */
export function followAddress(model, address, signal) {
  let wasStep = false;
  let timer = 0;
  model.on("move", (move) => {
    const parameters = address.read();
    const before = parameters.toString();
    const node = model.chosen?.isRest ? model.chosen.box : model.chosen;
    for (const name of POSITION) parameters.delete(name);
    if (node) parameters.set("node", node.name || THE_WORKFLOW);
    if (model.rewoundTo) parameters.set("event", String(model.rewoundTo));
    clearTimeout(timer);
    if (parameters.toString() === before) return;
    // A drag of the slider, or a run of arrow keys, is one entry in the history.
    if (wasStep && move === "step") timer = setTimeout(() => address.write(parameters, true), PAUSE);
    else address.write(parameters, false);
    wasStep = move === "step";
  });
  signal?.addEventListener("abort", () => clearTimeout(timer));
  return () => {
    clearTimeout(timer);
    wasStep = false;
    return restore(model, address.read());
  };
}

/** @param {Model} model @param {URLSearchParams} parameters */
function restore(model, parameters) {
  const kind = ["node", "pod", "step"].find((name) => parameters.get(name));
  const wanted = (kind && parameters.get(kind)) ?? "";
  const node = kind ? find(model, kind, wanted) : null;
  const event = parameters.get("event");
  const isEvent = /^[1-9]\d*$/.test(event ?? "") && Number(event) <= model.report.events.length;
  // A pod from before a manual retry is shown as it last was.
  const life = kind === "pod" ? node?.lives.findLast((each) => each.pod === wanted) : undefined;
  model.restore(node, isEvent ? Number(event) : (life?.wiped ?? Infinity) - 1);
  return [kind && !node && `This run has no ${kind} “${wanted}”.`, event && !isEvent && `This run has no event “${event}”.`]
    .filter(Boolean).join(" ");
}

/** @param {Model} model @param {string} kind @param {string} wanted */
function find({ nodes, named, top }, kind, wanted) {
  if (kind === "pod") return nodes.find((node) => node.lives.some((life) => life.pod === wanted)) ?? null;
  if (wanted === THE_WORKFLOW) return top;
  const exact = kind === "node" && (named.get(wanted) ?? nodes.find((node) => node.id === wanted));
  const alike = nodes.filter((node) => (kind === "step" ? node.step : node.label) === wanted);
  return exact || (alike.findLast((node) => node.hasFailed) ?? alike.at(-1) ?? null);
}
