// One run: its report, live while it runs, and the tabs for what-if and for the changes since the last good run.

import { element, fill, part } from "../../common/elements.js";
import { moment } from "../../common/format.js";
import { badge } from "../../common/phases.js";
import { showRun } from "../../run/view.js";
import { api } from "../api.js";
import { followRun } from "../live.js";
import { setTitle, wordsOf } from "../parts/blocks.js";
import { showDiff } from "../parts/diff.js";
import { link, pipelineAddress, runAddress, segments } from "../parts/links.js";
import { showWhatIf } from "./what-if.js";

/** @import { Report, Run } from "../../run/types.js" */
/** @import { Context, ListedRun } from "../types.js" */

const TABS = [["", "Report"], ["diff", "Changes"], ["what-if", "What if"]];

/** @param {Context} context */
export async function showOneRun(context) {
  const { root, path: [namespace, name], query, signal } = context;
  const tab = TABS.find(([view]) => view === query.get("view"))?.[0] ?? "";
  /** @type {Run[]} */
  const sameName = query.get("uid") ? [] : (await api(segments("namespaces", namespace, "runs", name), signal)).runs;
  const uid = query.get("uid") || sameName[0].uid;
  /** @type {[ListedRun, Report | null]} */
  const [run, report] = await Promise.all([api(segments("runs", uid), signal), tab ? null : api(segments("runs", uid, "report"), signal)]);
  fill(
    part(document, "tabs"),
    TABS.map(([view, words]) => element("a", { href: runAddress(run, { view }), "aria-current": view === tab ? "page" : null }, words)),
    run.pipeline && element("a", { href: pipelineAddress(run, { run: uid }), title: `The pipeline ${run.pipeline}` }, "History"),
  );
  if (report) return showReport(context, report, sameName[1]);
  const body = element("div", {});
  setTitle(`${run.name} · ${tab === "diff" ? "Changes" : "What if"}`);
  const title = element("span.label", {}, element("span.quiet", {}, `${run.namespace} / `), run.name);
  fill(root, element("div.page", {}, element("h1", {}, title, badge(run.phase)), body));
  return tab === "diff" ? showDiff(body, uid, query.get("other"), signal) : showWhatIf(body, run, signal);
}

/** @param {Context} context @param {Report} report @param {Run | undefined} earlier Of the same name. */
function showReport(context, report, earlier) {
  const { uid } = report.workflow;
  const asked = context.query.get("uid") || "";
  const { root, model, showAddress } = showRun(context.root, report, {
    read: () => new URLSearchParams(location.search),
    write(parameters, replace) {
      parameters.set("uid", uid); // A later run may take the name, and has other nodes and events.
      history[replace ? "replaceState" : "pushState"](null, "", `?${parameters}`);
    },
  }, context.signal);
  context.follow = (query) => {
    const isThis = !query.get("view") && [uid, asked].includes(query.get("uid") ?? "");
    if (isThis) showAddress();
    return isThis;
  };
  const state = element("span", { id: "live", role: "status" });
  part(root, "title").after(state);
  if (report.hidesOutput) part(root, "facts").after(element("span.quiet", { id: "hidden-output" }, "Steps' output is hidden, since you may not get pods/log."));
  if (earlier) {
    const started = earlier.startedAt ? `, from ${moment(earlier.startedAt)}` : "";
    part(root, "facts").after(element("span", { title: `The run before this one${started}` }, link(runAddress(earlier), "Earlier run of this name")));
  }
  const showState = (/** @type {boolean} */ isOpen) => {
    const { finishedAt, phase } = model.report.workflow;
    model.isLive = isOpen && !finishedAt && phase !== "Interrupted";
    fill(state, model.isLive && "Live").className = "";
    if (model.isLive) model.tell("change", undefined);
  };
  followRun(report, context.signal, {
    onReport: (later) => model.update(later),
    onState: showState,
    onError(error) {
      model.isLive = false;
      fill(state, `Not updating. ${wordsOf(error)}`).className = "stopped";
    },
  });
}
