// Browses and searches a collection's points.

import { sparseVectors } from "./api.js";
import { counted, duration, el, form, labelled, later, note, panel, select } from "./dom.js";
import { explanation, facets } from "./insight.js";
import { fieldsOf, filterBox, pointCard, vectorNames } from "./payload.js";
import { go, linkTo } from "./route.js";

/**
 * @typedef {import("./route.js").Collection} Collection
 * @typedef {import("./api.js").Point} Point
 */

const pageSize = 20;
const ranked = "rank:";
const matched = "match:";

const parseId = (/** @type {string} */ id) => (/^\d+$/.test(id) ? BigInt(id) : id);

/**
 * Lists where a text can be looked for: the vectors that rank by it, and then the fields that hold the most text.
 * @param {Collection} c
 * @returns {Promise<[string, string][]>}
 */
async function textTargets(c) {
  const vectors = sparseVectors(c.info).filter(([, params]) => params.modifier === "idf");
  const sample = await c.call("points/scroll", { limit: pageSize });
  const fields = [...fieldsOf(sample.result.points)]
    .map(([path, values]) => ({ path, size: values.filter((value) => typeof value === "string").join("").length }))
    .filter(({ path, size }) => size > 0 && path !== "segivf_id") // no filter sees that
    .sort((a, b) => b.size - a.size)
    .map(({ path }) => path);
  const indexed = Object.keys(c.info.payload_schema).filter((path) => c.info.payload_schema[path].data_type === "text");
  /** @type {[string, string][]} */
  const targets = vectors.map(([name]) => [ranked + name, `${name}, ranked`]);
  return targets.concat([...new Set([...indexed, ...fields])].map((path) => [matched + path, `${path}, all words`]));
}

/**
 * @param {Collection} c
 * @param {{heading: string, points: Point[], next?: string, aside: Node}} found
 */
function results(c, { heading, points, next, aside }) {
  const { route } = c;
  const list = el(
    "section",
    "panel",
    el("h2", {}, heading),
    ...points.map((point) => pointCard(c, point, route.using)),
    points.length === 0 && note("No point matches."),
    (route.from || next) &&
      el(
        "div",
        "pages",
        route.from && el("a", { href: linkTo({ ...route, from: "" }) }, "First page"),
        next && el("a", { href: linkTo({ ...route, from: next }) }, "Next page"),
      ),
  );
  return el("div", "columns", list, el("aside", {}, aside));
}

/**
 * @param {Collection} c
 * @param {object} [filter]
 */
async function browse(c, filter) {
  const offset = c.route.from && parseId(c.route.from);
  const [page, total] = await Promise.all([
    c.call("points/scroll", { filter, offset, limit: pageSize }),
    c.call("points/count", { filter }),
  ]);
  const { points, next_page_offset: next } = page.result;
  const heading = counted(total.result.count, "point");
  return results(c, { heading, points, next: next?.toString(), aside: later(facets(c, filter, points), "") });
}

/**
 * Shows the point that the others are like, which is not among them.
 * @param {Collection} c
 * @param {string} id
 */
async function example(c, id) {
  /** @type {Point[]} */
  const found = (await c.call("points", { ids: [parseId(id)] })).result;
  return panel("Example", ...found.map((point) => pointCard(c, point, c.route.using)));
}

/**
 * @param {Collection} c
 * @param {string} title
 * @param {unknown} query
 * @param {string} using
 */
async function search(c, title, query, using) {
  const offset = Number(c.route.from ?? 0);
  const body = { query, using, filter: c.filter, offset, limit: pageSize, with_payload: true };
  const { result, explain, time } = await c.call("points/query?explain=true", body);
  return results(c, {
    heading: `${title}, in ${duration(time)}`,
    points: result.points,
    next: result.points.length === pageSize ? String(offset + pageSize) : undefined,
    aside: el("div", "stack", c.route.like && later(example(c, c.route.like), ""), explanation(explain)),
  });
}

/**
 * @param {Collection} c
 * @param {string} target
 * @param {string} using
 */
function find(c, target, using) {
  const { like, text } = c.route;
  if (like) {
    return search(c, `Most like point ${like}`, parseId(like), using);
  }
  if (text && target.startsWith(ranked)) {
    return search(c, "Best matches", { text, model: "qdrant/bm25" }, target.slice(ranked.length));
  }
  return browse(c, text ? { ...c.filter, must: { key: target.slice(matched.length), match: { text } } } : c.filter);
}

export async function pointsTab(/** @type {Collection} */ c) {
  const { route } = c;
  const targets = await textTargets(c);
  const vectors = vectorNames(c.info);
  const target = route.in ?? targets[0]?.[0] ?? "";
  const using = route.using ?? vectors[0];

  const where = filterBox(route.where);
  const text = el("input", { id: "text", type: "search", value: route.text ?? "", disabled: targets.length === 0 });
  text.placeholder = text.disabled ? "These points have no text" : "Words to look for";
  const within = select("in", targets, target);
  const vector = select(
    "using",
    vectors.map((name) => [name, name || "Unnamed"]),
    using,
  );
  const submit = () => {
    const words = text.value.trim();
    const asked = words ? { text: words, in: within.value } : { like: route.like, using: route.like && vector.value };
    go(c.to({ where: where.input.value.trim(), ...asked }));
  };
  const controls = form(
    submit,
    labelled("Search", text, "wide"),
    targets.length > 0 && labelled("In", within),
    route.like && vectors.length > 1 && labelled("Compare by", vector),
    where.label,
    el("button", { id: "show", className: "primary" }, "Show"),
    (route.like || route.text || route.where) && el("a", { href: linkTo({ collection: c.name }) }, "Clear"),
  );
  return el("div", {}, controls, later(find(c, target, using)));
}
