// Putting the page together.

function showHeader({ report }) {
  const { namespace, name, phase, uid, startedAt, finishedAt, nodes } = report.workflow;
  document.title = visible(`${name} · ${phase} · Tiphys`);
  const title = element("span.label", { title: `UID ${uid}, log head ${report.head}` }, element("span.quiet", {}, `${namespace} / `), name);
  fill(byId("title"), title, badge(phase));
  const ending = finishedAt ? `ended ${moment(finishedAt)}` : `unfinished as of ${moment(report.events.at(-1).time)}`;
  const facts = [counted(nodes, "node"), startedAt && `started ${moment(startedAt)}`, ending];
  fill(byId("facts"), facts.filter(Boolean).join(" · "));
}

function setUpControls(model) {
  byId("open-all").onclick = () => model.openAll(true);
  byId("close-all").onclick = () => model.openAll(false);
  byId("enlarge").onclick = ({ target }) => target.setAttribute("aria-pressed", target.closest("main").classList.toggle("enlarged"));
  byId("theme").onclick = () => {
    const { style } = document.documentElement;
    const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = isDark ? "light" : "dark";
  };
  document.addEventListener("keydown", (event) => {
    const action = {
      "/": () => byId("search").focus(),
      "[": () => model.seek(model.seq - 1),
      "]": () => model.seek(model.seq + 1),
    }[event.key];
    if (!action || event.target === byId("search") || event.metaKey) return;
    event.preventDefault();
    action();
  });
}

const model = new Model(await unpacked(byId("data").textContent));
byId("summary").remove();
byId("report").hidden = false;
showHeader(model);
showCause(model);
setUpControls(model);
setUpSlider(model);
new Search(model);
new ExplanationPanel(model);
new Graph(model);
new Timeline(model);
model.select(model.selected);
