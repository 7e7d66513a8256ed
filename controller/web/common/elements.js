// Building the page. Every string becomes a text node, so nothing in a log is ever parsed as markup.

/** @typedef {Node | string | false | 0 | null | undefined} Leaf */
/** @typedef {Leaf | (Leaf | (Leaf | Leaf[])[])[]} Child */
/** @typedef {Record<string, string>} Style */
/** @typedef {{style?: Style, onclick?: ((event: MouseEvent) => void) | null, [name: string]: unknown}} Properties */

const NAMED_ESCAPES = new Map([["\n", "\\n"], ["\r", "\\r"], ["\t", "\\t"]]);

/**
 * Control and invisible characters as escapes, as the terminal commands show them.
 * @param {string} text
 * @param {string} kept Those to leave as they are.
 */
export function visible(text, kept = "") {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) => {
    if (kept.includes(character)) return character;
    const code = character.codePointAt(0) ?? 0;
    return NAMED_ESCAPES.get(character) ?? (code < 256 ? "\\x" : "\\u") + code.toString(16).padStart(code < 256 ? 2 : 4, "0");
  });
}

/**
 * `element("p.quiet", {title: …}, child…)`. Properties are attributes, except for `style` and `onclick`.
 * @param {string} selector
 * @param {Properties} properties
 * @param {Child[]} children
 */
export function element(selector, { style = {}, onclick = null, ...attributes }, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = Object.assign(document.createElement(tag), { onclick });
  made.classList.add(...classes);
  Object.assign(made.style, style);
  return fill(withAttributes(made, attributes), ...children);
}

/**
 * @param {string} tag
 * @param {Record<string, unknown>} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return fill(withAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes), ...children);
}

/**
 * @template {Element} T
 * @param {T} made
 * @param {Record<string, unknown>} attributes
 */
function withAttributes(made, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null && value !== undefined) made.setAttribute(name, visible(String(value)));
  }
  return made;
}

/**
 * @template {Element} T
 * @param {T} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const content = document.createDocumentFragment();
  for (const child of children.flat(3)) if (child) content.append(typeof child === "string" ? visible(child) : child);
  parent.replaceChildren(content);
  return parent;
}

/** @param {string} words @param {(event: MouseEvent) => void} onclick */
export const button = (words, onclick) => element("button", { type: "button", onclick }, words);

/** @param {ParentNode} root @param {string} id */
export function part(root, id) {
  const found = root.querySelector(`#${id}`);
  if (!(found instanceof HTMLElement)) throw new Error(`The page has no #${id}.`);
  return found;
}

/** @param {ParentNode} root @param {string} id */
export const inputPart = (root, id) => /** @type {HTMLInputElement} */ (part(root, id));

/** @param {string} id Of a `<template>` with one element in it. */
export function copyOf(id) {
  const { content } = /** @type {HTMLTemplateElement} */ (part(document, id));
  return /** @type {HTMLElement} */ (document.importNode(content, true).firstElementChild);
}

/** @param {Record<string, number>} lengths */
export const pixels = (lengths) => Object.fromEntries(Object.entries(lengths).map(([name, size]) => [name, `${size}px`]));

/**
 * However often it is called, `draw` runs once before the next frame.
 * @param {() => void} draw
 */
export function oncePerFrame(draw) {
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
