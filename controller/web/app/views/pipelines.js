// The pipelines that ran in a period, worst first.

import { element, fill } from "../../common/elements.js";
import { api } from "../api.js";
import { empty, setTitle, table } from "../parts/blocks.js";
import { FIGURE_COLUMNS, totals } from "../parts/figures.js";
import { filterForm } from "../parts/filters.js";
import { picked, pipelineLink, withQuery } from "../parts/links.js";

/** @import { Context, Statistics } from "../types.js" */

const FILTERS = ["namespace", "selector", "since", "until"];
const MAX_PIPELINES = 500;

/** @param {Context} context */
export async function showPipelines({ root, query, signal }) {
  setTitle("Pipelines");
  const page = element("div.page", {}, element("h1", {}, "Pipelines"), filterForm(FILTERS, query));
  fill(root, page);
  /** @type {Statistics} */
  const statistics = await api(withQuery("/stats", { ...picked(query, FILTERS), limit: MAX_PIPELINES }), signal);
  const { pipelines } = statistics;
  const period = picked(query, ["since", "until"]);
  page.append(
    element("p.quiet", {}, totals(statistics), pipelines.length === MAX_PIPELINES && ` These are the worst ${MAX_PIPELINES} pipelines.`),
    element("div.card", {}, pipelines.length ? table(".figures", [
      ["Pipeline", "name", (each) => [pipelineLink(each, period), element("div.quiet", {}, `${each.namespace} · ${each.pipelineKind}`)]],
      ...FIGURE_COLUMNS,
    ], pipelines) : empty("No run ended in this period.")),
  );
}
