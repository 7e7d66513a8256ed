// The addresses of the views and of the API.

import { element } from "../../common/elements.js";

/** @import { Child } from "../../common/elements.js" */
/** @import { PipelineName } from "../types.js" */
/** @typedef {Record<string, string | number | string[] | null | undefined>} Parameters Empty ones are left out. */

/** @param {string[]} names */
export const segments = (...names) => names.map((name) => `/${encodeURIComponent(name)}`).join("");

/** @param {string} path @param {Parameters} parameters */
export function withQuery(path, parameters) {
  const query = new URLSearchParams();
  for (const [name, values] of Object.entries(parameters)) {
    for (const value of [values].flat()) if (value) query.append(name, String(value));
  }
  return query.size ? `${path}?${query}` : path;
}

/** @param {URLSearchParams} query @param {string[]} names */
export const picked = (query, names) => Object.fromEntries(names.map((name) => [name, query.getAll(name).filter(Boolean)]));

/** @param {{namespace: string, name: string, uid: string}} run @param {Parameters} more */
export const runAddress = ({ namespace, name, uid }, more = {}) => withQuery(segments("runs", namespace, name), { uid, ...more });

/** @param {PipelineName} named @param {Parameters} more */
export const pipelineAddress = ({ namespace, pipelineKind, pipeline }, more = {}) =>
  withQuery(segments("pipelines", namespace, pipelineKind ?? "", pipeline ?? ""), more);

/** @param {string} href @param {Child[]} children */
export const link = (href, ...children) => element("a", { href }, ...children);

/** @param {PipelineName} named @param {Parameters} more */
export const pipelineLink = (named, more = {}) =>
  named.pipeline && element("a", { href: pipelineAddress(named, more), title: `${named.pipelineKind} ${named.pipeline}` }, named.pipeline);
