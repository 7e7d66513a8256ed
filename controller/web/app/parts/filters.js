// The form that selects runs. Its fields are the parameters of the address, and those of the API.

import { element } from "../../common/elements.js";
import { namespaces } from "../api.js";
import { navigate } from "../router.js";
import { link, withQuery } from "./links.js";

const PHASES = ["Failed,Error", "Failed", "Error", "Running", "Pending", "Succeeded", "Interrupted"];
const AGES = ["1h", "8h", "24h", "7d", "30d"];
const TIME_HELP = "A time such as 2026-03-01T02:30:00Z, or how long ago, such as 8h or 7d";
/** @type {Record<string, {title: string, placeholder?: string, help?: string}>} */
const FIELDS = {
  namespace: { title: "Namespace" },
  phase: { title: "Phase" },
  pipeline: { title: "Pipeline", placeholder: "any", help: "The name of a WorkflowTemplate or a CronWorkflow, or a generateName" },
  selector: { title: "Labels", placeholder: "key=value", help: "A label selector, as in kubectl" },
  since: { title: "Since", placeholder: "8h, 7d or a date", help: TIME_HELP },
  until: { title: "Until", placeholder: "now", help: TIME_HELP },
};

/** @param {string[]} names @param {URLSearchParams} query */
export function filterForm(names, query) {
  const controls = names.map((name) => control(name, query.getAll(name).filter(Boolean).join(",")));
  const apply = () => {
    const values = controls.map(({ name, value, type }) => [name, type === "text" ? value.trim() : value.split(",")]);
    navigate(withQuery(location.pathname, Object.fromEntries(values)));
  };
  const form = element("form.filters", { role: "search" },
    controls.map((each) => element(`label.field.${each.name}`, {}, FIELDS[each.name].title, each)),
    element("datalist", { id: "ages" }, AGES.map((value) => element("option", { value }))),
    element("div.actions", {},
      element("button.primary", { id: "filter", type: "submit" }, "Filter"),
      controls.some((each) => each.value) && link(location.pathname, "Clear")));
  form.onsubmit = (event) => {
    event.preventDefault();
    apply();
  };
  form.onchange = ({ target }) => target instanceof HTMLSelectElement && apply();
  return form;
}

/** @param {string} name @param {string} value */
function control(name, value) {
  const { placeholder, help } = FIELDS[name];
  const id = `filter-${name}`;
  if (placeholder) {
    const list = name === "since" ? "ages" : null;
    return /** @type {HTMLInputElement} */ (element("input", { id, name, value, placeholder, list, title: help, type: "text", autocomplete: "off", spellcheck: false }));
  }
  const select = /** @type {HTMLSelectElement} */ (element("select", { id, name }));
  const offer = (/** @type {string[]} */ values) => {
    const options = [...new Set(["", ...values, value])];
    select.replaceChildren(...options.map((each) => element("option", { value: each }, each.replaceAll(",", " or ") || "All")));
    select.selectedIndex = options.indexOf(value);
  };
  offer(name === "phase" ? PHASES : []);
  if (name === "namespace") namespaces().then((all) => offer(all.map((each) => each.name)));
  return select;
}
