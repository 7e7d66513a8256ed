// The app: the bar at its top, and which view each address shows.

import { element, fill, part } from "../common/elements.js";
import { setUpTheme } from "../common/theme.js";
import { forgetNamespaces, namespaces } from "./api.js";
import { link, withQuery } from "./parts/links.js";
import { startRouter } from "./router.js";
import { currentToken, loadToken, signOut, tokenEvents, withStorage } from "./token.js";
import { showCauses } from "./views/causes.js";
import { showPipeline } from "./views/pipeline.js";
import { showPipelines } from "./views/pipelines.js";
import { showOneRun } from "./views/run.js";
import { showRuns } from "./views/runs.js";

const THEME = "tiphys-theme";
const SECTIONS = [["/", "Runs"], ["/pipelines", "Pipelines"], ["/causes", "Causes"]];

/** Those that the address names. */
function namespacesInView() {
  const inPath = location.pathname.split("/")[2];
  return inPath ? [inPath] : new URLSearchParams(location.search).getAll("namespace").filter(Boolean);
}

function showSections() {
  const { pathname, search } = location;
  const query = new URLSearchParams(search);
  const kept = { namespace: namespacesInView(), since: query.get("since"), until: query.get("until") };
  fill(part(document, "sections"), SECTIONS.map(([path, words]) =>
    element("a", { href: withQuery(path, kept), "aria-current": path === pathname ? "page" : null }, words)));
  fill(part(document, "tabs"));
  part(document, "sign-out").hidden = !currentToken() || document.documentElement.dataset.access !== "token";
}

async function showNotices() {
  const all = await namespaces();
  const wanted = namespacesInView();
  const shown = all.filter(({ name, notice }) => notice && (!wanted.length || wanted.includes(name)));
  const notices = shown.map(({ name, notice }) => element("p", {}, link(withQuery("/", { namespace: name }), name), `: ${notice}`));
  fill(part(document, "notices"), notices.length > 2
    ? element("details.notice", {}, element("summary", {}, `Notices about ${notices.length} namespaces`), notices)
    : notices.length > 0 && element("div.notice", {}, notices));
}

loadToken();
document.documentElement.style.colorScheme = withStorage(() => localStorage.getItem(THEME)) ?? "";
setUpTheme(part(document, "theme"), (scheme) => withStorage(() => localStorage.setItem(THEME, scheme)));
part(document, "sign-out").onclick = signOut;
tokenEvents.addEventListener("signout", () => location.reload()); // Nothing that was read stays in memory.
tokenEvents.addEventListener("token", () => {
  part(document, "sign-out").hidden = document.documentElement.dataset.access !== "token";
  forgetNamespaces();
  showNotices();
});
addEventListener("view", () => {
  showSections();
  showNotices();
});
const topPart = part(document, "top");
new ResizeObserver(() => document.body.style.setProperty("--above", `${topPart.offsetHeight}px`)).observe(topPart);
startRouter([
  [/^\/$/, showRuns],
  [/^\/runs\/[^/]+\/[^/]+$/, showOneRun],
  [/^\/pipelines$/, showPipelines],
  [/^\/pipelines\/[^/]+\/[^/]+\/[^/]+$/, showPipeline],
  [/^\/causes$/, showCauses],
]);
