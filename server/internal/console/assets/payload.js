// Shows a point, and finds the fields of payloads.

import { denseVectors, sparseVectors, toJSON } from "./api.js";
import { el, facts, labelled, note } from "./dom.js";
import { linkTo } from "./route.js";

/**
 * @typedef {import("./api.js").Point} Point
 * @typedef {string | number | bigint | boolean} Scalar
 */

/** How much of a payload is shown until a person asks for all of it. */
const mostFields = 8;
const mostCharacters = 280;

/**
 * Yields each scalar of a payload, with its key as Qdrant and the filter language both write it.
 * @param {unknown} value
 * @returns {Generator<[string, Scalar]>}
 */
export function* scalars(value, path = "") {
  if (Array.isArray(value)) {
    for (const element of value) {
      yield* scalars(element, typeof element === "object" ? `${path}[]` : path);
    }
  } else if (typeof value === "object") {
    // A key has no way to spell a quote.
    for (const [name, member] of Object.entries(value ?? {}).filter(([name]) => !name.includes('"'))) {
      const plain = /^[a-z_]\w*$/i.test(name) && !/^(and|or|not|null|true|false)$/i.test(name);
      yield* scalars(member, `${path}${path && "."}${plain ? name : `"${name}"`}`);
    }
  } else {
    yield [path, /** @type {Scalar} */ (value)];
  }
}

/** Returns the values of each field in some points. */
export function fieldsOf(/** @type {Point[]} */ points) {
  /** @type {Map<string, Scalar[]>} */
  const fields = new Map();
  for (const [path, value] of points.flatMap((point) => [...scalars(point.payload)])) {
    const values = fields.get(path) ?? [];
    values.push(value);
    fields.set(path, values);
  }
  return fields;
}

/** Returns the fields whose values repeat, those with the fewest distinct ones first. */
export function categories(/** @type {Map<string, Scalar[]>} */ fields) {
  return [...fields]
    .map(([path, values]) => ({ path, distinct: new Set(values).size, all: values.length }))
    .filter(({ distinct, all }) => distinct > 1 && distinct < all)
    .sort((a, b) => a.distinct - b.distinct)
    .map(({ path }) => path);
}

export const filterBox = (/** @type {string=} */ where) => {
  const placeholder = "e.g. lang = 'en' and year > 2020";
  const input = el("input", { id: "where", value: where ?? "", placeholder, spellcheck: false, autocapitalize: "off" });
  return { input, label: labelled("Filter", input, "wide") };
};

export const vectorNames = (/** @type {import("./api.js").Info} */ info) =>
  [...denseVectors(info), ...sparseVectors(info)].map(([name]) => name);

/**
 * @param {import("./route.js").Collection} c
 * @param {Point} point
 * @param {string} [using]
 */
export function pointCard(c, { id, score, payload }, using) {
  const members = Object.entries(payload);
  /** @type {[string, HTMLElement][]} */
  const shown = members.slice(0, mostFields).map(([name, value]) => {
    const text = typeof value === "string" ? value : toJSON(value);
    const short = text.length > mostCharacters ? `${text.slice(0, mostCharacters)}…` : text;
    return [name, el(typeof value === "string" ? "bdi" : "code", {}, short)];
  });
  const more = members.length - shown.length;
  const whole = el("details", {}, el("summary", {}, more > 0 ? `JSON, with ${more} more` : "JSON"));
  whole.addEventListener("toggle", () => whole.append(el("pre", {}, toJSON(payload, 2))), { once: true });
  const like = linkTo(c.to({ like: String(id), using }));
  return el(
    "article",
    "point",
    el(
      "div",
      "head",
      el("h3", {}, String(id)),
      score !== undefined && el("span", { className: "score", title: "Score" }, score.toPrecision(4)),
      vectorNames(c.info).length > 0 && String(id) !== c.route.like && el("a", { href: like }, "More like this"),
    ),
    members.length > 0 ? facts(shown, "payload") : note("No payload"),
    members.length > 0 && whole,
  );
}
