// A collection's vectors, indexes, settings and snapshots.

import { byName, denseVectors, pathOf, request, sparseVectors, toJSON } from "./api.js";
import { count, el, later, note, panel, problem, row, table } from "./dom.js";

/**
 * @typedef {import("./route.js").Collection} Collection
 * @typedef {{name: string, size: number, creation_time: string}} Snapshot
 */

function size(/** @type {number} */ bytes) {
  const unit = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  return `${Number((bytes / 1000 ** unit).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][unit]}`;
}

/**
 * Fetches the file, since a link could not carry the key.
 * @param {Collection} c
 * @param {string} name
 */
async function download(c, name) {
  const response = await request(`${pathOf(c.name)}/snapshots/${encodeURIComponent(name)}`, c.signal);
  const href = URL.createObjectURL(await response.blob());
  el("a", { href, download: name }).click();
  c.signal.addEventListener("abort", () => URL.revokeObjectURL(href));
  return `Downloaded ${name}.`;
}

function snapshots(/** @type {Collection} */ c) {
  const status = el("div", { role: "status" });
  /**
   * @param {string} label
   * @param {() => Promise<string>} work returns what to say when it is done
   */
  const action = (label, work, className = "") => {
    const button = el("button", className, label);
    button.addEventListener("click", async () => {
      if (!button.ariaDisabled) {
        button.ariaDisabled = "true"; // a disabled button would lose the focus
        status.replaceChildren(note("Working…"));
        status.replaceChildren(await work().then(note, problem));
        button.ariaDisabled = null;
      }
    });
    return button;
  };
  const list = async () => {
    /** @type {Snapshot[]} */
    const all = (await c.call("snapshots")).result;
    const rows = all.map(({ name, size: bytes, creation_time: made }) =>
      row([name, new Date(`${made}Z`).toLocaleString(), size(bytes), action("Download", () => download(c, name))]),
    );
    return rows.length > 0 ? table(["Name", "Made", "Size", "File"], rows) : note("There are none yet.");
  };
  const listed = later(list());
  const take = async () => {
    const { result } = await c.call("snapshots", {});
    listed.replaceChildren(await list());
    return `Made ${result.name}.`;
  };
  return panel("Snapshots", listed, action("Take a snapshot", take, "primary"), status);
}

export function detailsTab(/** @type {Collection} */ c) {
  const vectors = [
    ...denseVectors(c.info).map(([name, v]) => {
      const kind = `${v.multivector_config ? "Multivector" : "Dense"}, ${v.size} dimensions`;
      return row([name || "Unnamed", kind, v.distance]);
    }),
    ...sparseVectors(c.info).map(([name, v]) => row([name, "Sparse", v.modifier === "idf" ? "Dot, with IDF" : "Dot"])),
  ];
  const indexes = byName(c.info.payload_schema).map(([key, v]) => row([key, v.data_type, count(v.points)]));
  const undeclared = "None is declared. Every field can be filtered on anyway.";
  return el(
    "div",
    "stack",
    snapshots(c),
    panel("Vectors", vectors.length > 0 ? table(["Name", "Kind", "Score"], vectors) : note("There are none.")),
    panel("Payload indexes", indexes.length > 0 ? table(["Field", "Type", "Points"], indexes) : note(undeclared)),
    panel("Settings", el("details", {}, el("summary", {}, "JSON"), el("pre", {}, toJSON(c.info.config, 2)))),
  );
}
