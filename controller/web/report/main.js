// The page that `tiphys report` writes. Its data is within it, and its address keeps the position after the `#`.

import { element, part } from "../common/elements.js";
import { setUpTheme } from "../common/theme.js";
import { showRun } from "../run/view.js";

/** @param {string} base64 */
function unpacked(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const report = await unpacked(part(document, "data").textContent);
part(document, "summary").remove();
const { root, showAddress } = showRun(part(document, "view"), report, {
  read: () => new URLSearchParams(location.hash.slice(1)),
  write(parameters, replace) {
    try {
      history[replace ? "replaceState" : "pushState"](null, "", `#${parameters}`);
    } catch {
      // In a sandboxed frame, as in some previews, a page has no address of its own.
    }
  },
});
addEventListener("popstate", showAddress);

const words = "Switch between light and dark";
setUpTheme(part(root, "run-header").appendChild(element("button", { id: "theme", "aria-label": words, title: words }, "◐")));
