// Builds the page from nodes. Strings become text nodes, and never markup.

import { KeyNeeded } from "./api.js";

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]> | string} properties or only the class
 * @param {...Child} children
 */
export function el(tag, properties, ...children) {
  const node = document.createElement(tag);
  Object.assign(node, typeof properties === "string" ? { className: properties } : properties);
  node.append(...children.flatMap((child) => child || []));
  return node;
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number>} attributes
 */
export function svg(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    node.setAttribute(name, String(value));
  }
  return node;
}

export const note = (/** @type {Child[]} */ ...children) => el("p", "note", ...children);

/** Shows an error, or else has the page ask for the key. */
export function problem(/** @type {unknown} */ error) {
  if (error instanceof KeyNeeded) {
    dispatchEvent(new Event("keyneeded"));
  }
  return el("p", { className: "problem", role: "alert" }, error instanceof Error ? error.message : String(error));
}

/**
 * Returns a place that is filled once its contents are ready.
 * @param {Promise<Node>} contents
 */
export function later(contents, waiting = "Loading…") {
  const place = el("div", { ariaBusy: "true" }, el("p", "note waiting", waiting));
  contents.catch(problem).then((node) => {
    place.ariaBusy = null;
    place.replaceChildren(node);
  });
  return place;
}

/** @param {[string, Child][]} pairs */
export const facts = (pairs, className = "facts") =>
  el("dl", className, ...pairs.map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value))));

export const row = (/** @type {Child[]} */ cells) => el("tr", {}, ...cells.map((cell) => el("td", {}, cell)));

/**
 * @param {string[]} headings
 * @param {HTMLElement[]} rows
 */
export function table(headings, rows) {
  const head = el("thead", {}, el("tr", {}, ...headings.map((heading) => el("th", { scope: "col" }, heading))));
  return el("div", "scrolls", el("table", {}, head, el("tbody", {}, ...rows)));
}

/**
 * @param {string} title
 * @param {...Child} children
 */
export const panel = (title, ...children) => el("section", "panel", el("h2", {}, title), ...children);

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export const labelled = (label, control, className = "") => el("label", className, el("span", {}, label), control);

/**
 * @param {string} id
 * @param {[value: string, label: string][]} options
 * @param {string} chosen
 */
export const select = (id, options, chosen) =>
  el("select", { id }, ...options.map(([value, label]) => el("option", { value, selected: value === chosen }, label)));

/**
 * @param {() => void} submit
 * @param {...Child} children
 */
export function form(submit, ...children) {
  const node = el("form", "controls", ...children);
  node.addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
  return node;
}

/** Returns a bar that is filled to a share from 0 to 1. */
export function bar(/** @type {number} */ share) {
  const filled = el("span", {});
  filled.style.width = `${100 * share}%`;
  return el("span", "bar", filled);
}

export const count = (/** @type {number} */ n) => n.toLocaleString("en");

export const counted = (/** @type {number} */ n, /** @type {string} */ noun) =>
  `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export function duration(/** @type {number} */ seconds) {
  return seconds < 0.001 ? `${Math.round(seconds * 1e6)} µs` : `${count(Number((seconds * 1000).toPrecision(3)))} ms`;
}
