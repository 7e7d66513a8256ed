// Asking for a token. The view stays as it is behind the form, and goes on once there is one.

import { element, fill, inputPart, part } from "../common/elements.js";
import { REMEMBERED_HOURS, askOtherTabs, currentToken, setToken, tokenEvents } from "./token.js";

const OTHER_TABS_WAIT = 200;

/** @type {Promise<void> | null} */
let waiting = null;

/** @param {string} problem What was wrong with the last token. */
export function signedIn(problem) {
  if (currentToken()) return Promise.resolve();
  return (waiting ??= new Promise((resolve) => {
    const timer = setTimeout(() => showForm(problem), OTHER_TABS_WAIT);
    tokenEvents.addEventListener("token", () => {
      clearTimeout(timer);
      fill(part(document, "sign-in")).hidden = true;
      waiting = null;
      resolve();
    }, { once: true });
    askOtherTabs();
  }));
}

/** @param {string} pasted With or without "Bearer", broken over lines, or the link of `tiphys ui`. */
const tokenIn = (pasted) => pasted.trim().replace(/^(authorization:\s*)?bearer\s+|^.*#key=/i, "").replace(/\s/g, "");

/** @param {string} problem */
function showForm(problem) {
  const isLocal = document.documentElement.dataset.access === "key";
  const alert = element("p.problem", { role: "alert" }, problem);
  const form = element("form.card", {},
    element("h1", {}, isLocal ? "This needs its link" : "Sign in"),
    isLocal
      ? element("p", {}, "Open or paste the link that ", element("code", {}, "tiphys ui"), " printed.")
      : element("p", {}, "Paste a Kubernetes token. You will see the runs of the namespaces in which it may read Workflows."),
    !isLocal && element("p.quiet", {}, element("code", {}, "argo auth token"), " prints one, and so does ",
      element("code", {}, "kubectl -n NAMESPACE create token ACCOUNT"), "."),
    element("label.field", {}, isLocal ? "Link" : "Token",
      element("input", { id: "token", type: "password", autocomplete: "off", required: "" })),
    !isLocal && element("label.check", {}, element("input", { id: "remember", type: "checkbox" }), `Remember it in this browser for ${REMEMBERED_HOURS} hours`),
    alert,
    element("button.primary", { type: "submit" }, "Sign in"));
  form.onsubmit = (event) => {
    event.preventDefault();
    const token = tokenIn(inputPart(form, "token").value);
    if (/^[!-~]+$/.test(token)) setToken(token, !isLocal && inputPart(form, "remember").checked);
    else fill(alert, "That is not a token. Copy it again, with nothing around it.");
  };
  fill(part(document, "sign-in"), form).hidden = false;
  part(form, "token").focus();
}
