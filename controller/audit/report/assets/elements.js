// Building the page. Every string becomes a text node, so nothing in a log is ever parsed as markup.

const byId = (id) => document.getElementById(id);

/** Control and invisible characters as escapes, as the terminal commands show them. */
function visible(text) {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) => {
    const code = character.codePointAt(0);
    const named = { "\n": "\\n", "\r": "\\r", "\t": "\\t" }[character];
    return named ?? (code < 256 ? "\\x" : "\\u") + code.toString(16).padStart(code < 256 ? 2 : 4, "0");
  });
}

/** `element("p.quiet", {title: …}, child…)`. Properties are attributes, except for `style` and `onclick`. */
function element(selector, { style = {}, onclick = null, ...attributes }, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = Object.assign(document.createElement(tag), { className: classes.join(" "), onclick });
  Object.assign(made.style, style);
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) made.setAttribute(name, visible(String(value)));
  }
  return fill(made, ...children);
}

function fill(parent, ...children) {
  const shown = children.flat(2).filter(Boolean);
  parent.replaceChildren(...shown.map((child) => (typeof child === "string" ? visible(child) : child)));
  return parent;
}

const SIGNS = {
  Succeeded: "✓", Failed: "✕", Error: "!", Running: "▸", Pending: "…", Queued: "‖",
  Skipped: "»", Omitted: "–", Dropped: "–", Wiped: "↺", Unstarted: "",
};
const PHASE_WORDS = { Unstarted: "Not started yet", Wiped: "Wiped by a retry", Dropped: "Never started" };

const phaseWords = (phase) => PHASE_WORDS[phase] ?? phase;
const sign = (phase) => element("span.sign", { "data-phase": phase, "aria-hidden": true }, SIGNS[phase] ?? "?");
const badge = (phase) => element("span.badge", { "data-phase": phase }, sign(phase), phaseWords(phase));

const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const clock = (time) => new Date(time).toISOString().slice(11, 23);
const moment = (time) => `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const pixels = (lengths) => Object.fromEntries(Object.entries(lengths).map(([name, size]) => [name, `${size}px`]));

function duration(milliseconds) {
  if (milliseconds < 60_000) return `${+(Math.max(milliseconds, 0) / 1000).toFixed(milliseconds < 1000 ? 3 : 1)}s`;
  const seconds = Math.floor(milliseconds / 1000);
  const [count, large, small] = seconds < 3600 ? [seconds, "m", "s"] : [Math.floor(seconds / 60), "h", "m"];
  return `${Math.floor(count / 60)}${large}${count % 60 ? String(count % 60).padStart(2, "0") + small : ""}`;
}

/** However often it is called, `draw` runs once before the next frame. */
function oncePerFrame(draw) {
  let asked = false;
  return () => {
    if (asked) return;
    asked = true;
    requestAnimationFrame(() => {
      asked = false;
      draw();
    });
  };
}
