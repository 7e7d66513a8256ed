// Showing the view that the address names, and following links without loading the page again.

import { element, fill, part } from "../common/elements.js";
import { problem } from "./parts/blocks.js";
import { takeKeyFromAddress } from "./token.js";

/** @import { Context } from "./types.js" */
/** @typedef {[RegExp, (context: Context) => Promise<void>]} Route */

/** @type {Route[]} */
let routes = [];
/** @type {{pathname: string, context: Context, leaving: AbortController} | null} */
let current = null;

/** @param {Route[]} known */
export function startRouter(known) {
  routes = known;
  history.scrollRestoration = "manual"; // The browser would restore it before the view's data has come.
  addEventListener("popstate", () => {
    takeKeyFromAddress();
    show();
  });
  document.addEventListener("click", (event) => {
    const link = event.target instanceof Element && event.target.closest("a");
    if (!link || link.origin !== location.origin || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    navigate(link.href);
  });
  show();
}

/** @param {string} address */
export function navigate(address) {
  if (new URL(address, location.href).href === location.href) return show(true);
  history.replaceState({ scrollY }, "");
  history.pushState(null, "", address);
  return show();
}

/** @param {boolean} anew */
async function show(anew = false) {
  const { pathname, search } = location;
  const query = new URLSearchParams(search);
  if (!anew && current?.pathname === pathname && current.context.follow?.(query)) return;
  current?.leaving.abort();
  const main = part(document, "view");
  const focused = document.activeElement?.id;
  const leaving = new AbortController();
  const root = element("div", { "aria-busy": true });
  /** @type {Context} */
  const context = { root, path: [], query, signal: leaving.signal };
  current = { pathname, context, leaving };
  fill(main, root);
  dispatchEvent(new Event("view"));
  try {
    context.path = pathname.split("/").slice(2).map(decodeURIComponent);
    const [, view] = routes.find(([pattern]) => pattern.test(pathname)) ?? [];
    if (!view) throw new Error("There is no such page.");
    await view(context);
  } catch (error) {
    if (leaving.signal.aborted) return;
    document.title = "Tiphys";
    root.append(element("div.page", {}, problem(error, () => show(true))));
  }
  if (leaving.signal.aborted) return;
  root.removeAttribute("aria-busy");
  scrollTo(0, history.state?.scrollY ?? 0);
  if (!root.contains(document.activeElement)) ((focused && document.getElementById(focused)) || main).focus({ preventScroll: true });
}
