// The list of collections, and the figures that tell of one's health.

import { call, denseVectors, pathOf, sparseVectors } from "./api.js";
import { count, counted, el, facts, labelled, note, problem, row, table } from "./dom.js";
import { linkTo } from "./route.js";

/** @typedef {import("./api.js").Info} Info */

/** Describing a collection opens it, so a server with thousands is not asked about them all. */
const mostListed = 30;

export const health = (/** @type {string} */ status) =>
  el("span", `health ${status}`, status === "green" ? "Healthy" : status === "red" ? "Failed" : "Busy");

function vectorsOf(/** @type {Info} */ info) {
  const dense = denseVectors(info).map(([, v]) => `${v.size} ${v.distance}`);
  const sparse = sparseVectors(info).length;
  return [...dense, ...(sparse > 0 ? [`${sparse} sparse`] : [])].join(" + ") || "None";
}

function auditOf(/** @type {Info} */ { audit }) {
  if (!audit) {
    return el("span", "note", "Not yet");
  }
  const interval = ` ${audit.low.toFixed(2)} to ${audit.high.toFixed(2)}, from ${counted(audit.queries, "audit")}`;
  return el("span", {}, audit.recall.toFixed(3), el("small", {}, interval));
}

export const summary = (/** @type {Info} */ info) =>
  facts(
    [
      ["Points", count(info.points_count)],
      ["Vectors", vectorsOf(info)],
      ["Segments", count(info.segments_count)],
      ["Target recall", String(info.config.recall)],
      ["Audited recall", auditOf(info)],
    ],
    "summary",
  );

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
function collectionRow(name, signal) {
  const tr = row([el("a", { href: linkTo({ collection: name }) }, name)]);
  call(pathOf(name), signal).then(
    (/** @type {{result: Info}} */ { result: info }) => {
      const cells = [count(info.points_count), vectorsOf(info), count(info.segments_count), auditOf(info)];
      tr.append(...row([health(info.status), ...cells]).children);
    },
    (error) => tr.append(el("td", {}, health("red")), el("td", { colSpan: 4 }, problem(error))),
  );
  return tr;
}

export async function collectionsPage(/** @type {AbortSignal} */ signal) {
  /** @type {{name: string}[]} */
  const collections = (await call("collections", signal)).result.collections;
  const title = el("div", "title", el("h1", {}, "Collections"));
  if (collections.length === 0) {
    return [title, el("div", "panel", note("There are none yet. Make one with a Qdrant client, or with segivf add."))];
  }
  const list = el("div", "panel");
  const find = el("input", { id: "find", type: "search", autocomplete: "off" });
  /** @type {Map<string, HTMLElement>} */
  const rows = new Map();
  const rowOf = (/** @type {{name: string}} */ { name }) => {
    const tr = rows.get(name) ?? collectionRow(name, signal);
    rows.set(name, tr);
    return tr;
  };
  const update = () => {
    const found = collections.filter(({ name }) => name.toLowerCase().includes(find.value.toLowerCase()));
    const listed = found.slice(0, mostListed).map(rowOf);
    list.replaceChildren(table(["Name", "Health", "Points", "Vectors", "Segments", "Audited recall"], listed));
    if (listed.length < collections.length) {
      list.append(note(`${count(listed.length)} of ${count(collections.length)}. Find the others by name.`));
    }
  };
  find.addEventListener("input", update);
  update();
  title.append(labelled("Find by name", find));
  return [title, list];
}
