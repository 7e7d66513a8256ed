// The position in the log, the event there, and how many nodes were in each phase.

const MARKS_ACROSS = 300;

function setUpSlider(model) {
  const slider = byId("slider");
  const total = model.report.events.length;
  const leaves = model.nodes.filter((node) => node.drawnAs === node && !node.members.length);
  slider.max = total;
  slider.oninput = () => model.seek(slider.valueAsNumber);
  byId("earlier").onclick = () => model.seek(model.seq - 1);
  byId("later").onclick = () => model.seek(model.seq + 1);
  const lives = leaves.flatMap((node) => node.lives);
  const failures = lives.flatMap((life) => life.changes).filter((change) => FAILURES.has(change.phase));
  const retries = lives.map((life) => life.wiped).filter(Boolean);
  fill(byId("marks"), marks("i.failure", failures.map((change) => change.seq), total), marks("i.retry", retries, total));
  model.on("change", () => (slider.value = model.seq));
  model.on("change", oncePerFrame(() => {
    const { time, kind, text, node } = model.event;
    const subject = model.nodes[node];
    const position = `Event ${number(model.seq)} of ${number(total)}`;
    slider.setAttribute("aria-valuetext", `${position}, ${kind}`);
    fill(byId("position"), element("strong", {}, position), element("time.quiet", { title: moment(time) }, clock(time)));
    fill(
      byId("event"),
      element("strong", {}, kind),
      subject && element("button.link.label", { title: subject.name, onclick: () => model.reveal(subject) }, subject.label),
      element("span.label.quiet", { title: text }, text),
    );
    fill(byId("tally"), model.tally(leaves).map(([phase, count]) =>
      element("span.count", {}, sign(phase), `${number(count)} ${phaseWords(phase).toLowerCase()}`)));
  }));
}

function marks(selector, seqs, total) {
  const places = new Set(seqs.map((seq) => Math.round(((seq - 1) / (total - 1)) * MARKS_ACROSS)));
  return [...places].map((place) => element(selector, { style: { left: `${(place / MARKS_ACROSS) * 100}%` } }));
}
