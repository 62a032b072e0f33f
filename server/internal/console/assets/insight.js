// What is shown beside some points: how their search went, or which values are common among them.

import { bar, count, duration, el, facts, note, panel } from "./dom.js";
import { categories, fieldsOf } from "./payload.js";
import { linkTo } from "./route.js";

const stages = ["Prepare", "Filter", "Route", "Scan", "Refine", "Rerank"];
const work = {
  matches: "Points in question",
  segments: "Segments",
  cells: "Cells scanned",
  rows: "Codes scanned",
  refined: "Codes refined",
  records: "Vectors read",
};
const mostFacets = 3;
const mostValues = 6;

/** @param {{label: Node | string, amount: number, shown: string}[]} items */
function bars(items) {
  const most = Math.max(...items.map(({ amount }) => amount));
  const lines = items.map(({ label, amount, shown }) => el("li", {}, el("span", {}, label), shown, bar(amount / most)));
  return el("ul", "bars", ...lines);
}

/** @param {Record<string, number> & {plan: string, stopped: string} | null | undefined} explained */
export function explanation(explained) {
  if (!explained?.plan) {
    return panel("Explanation", note("This kind of search is exact, and has no plan to explain."));
  }
  const times = stages
    .map((label) => ({ label, amount: explained[`${label.toLowerCase()}_ns`] / 1e9 }))
    .filter(({ amount }) => amount > 0)
    .map((stage) => ({ ...stage, shown: duration(stage.amount) }));
  const done = Object.entries(work).filter(([name]) => explained[name] > 0);
  return panel(
    "Explanation",
    facts([
      ["Plan", explained.plan],
      ["Estimated recall", explained.estimated_recall.toFixed(3)],
      ...done.map(([name, label]) => /** @type {[string, string]} */ ([label, count(explained[name])])),
    ]),
    note(`It stopped because ${explained.stopped}.`),
    bars(times),
  );
}

const literal = (/** @type {unknown} */ value) =>
  typeof value === "string" ? `'${value.replaceAll("'", "''")}'` : String(value);

/**
 * Counts the values of the fields that repeat within a page. Choosing one adds it to the filter.
 * @param {import("./route.js").Collection} c
 * @param {object | undefined} filter
 * @param {import("./api.js").Point[]} page
 */
export async function facets(c, filter, page) {
  const { where } = c.route;
  const before = where && (/\bor\b/i.test(where) ? `(${where}) and ` : `${where} and `);
  const panels = categories(fieldsOf(page))
    .slice(0, mostFacets)
    .map(async (key) => {
      /** @type {{value: unknown, count: number}[]} */
      const hits = (await c.call("facet", { key, filter, limit: mostValues })).result.hits;
      const items = hits.map((hit) => {
        const href = linkTo({ ...c.route, from: "", where: `${before ?? ""}${key} = ${literal(hit.value)}` });
        return { label: el("a", { href }, String(hit.value) || "''"), amount: hit.count, shown: count(hit.count) };
      });
      return items.length > 0 && panel(key, bars(items));
    });
  return el("div", "stack", ...(await Promise.all(panels)));
}
