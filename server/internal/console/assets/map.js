// A map of a random sample of points.

import { denseVectors } from "./api.js";
import { classify } from "./colours.js";
import { count, counted, el, form, labelled, later, note, panel, select, svg } from "./dom.js";
import { layOut } from "./layout.js";
import { categories, fieldsOf, filterBox, pointCard } from "./payload.js";
import { go, linkTo } from "./route.js";

/**
 * @typedef {import("./route.js").Collection} Collection
 * @typedef {import("./api.js").Point} Point
 * @typedef {{x: number, y: number}} Spot
 */

const sizes = ["300", "1000", "3000"];
const [width, height, margin] = [800, 480, 16];
/** The layout gives way to the page after this many milliseconds of work. */
const workSlice = 30;
/** @type {Record<string, Spot>} */
const arrows = {
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
};

/**
 * Returns a point's vector, or the mean of its multivector.
 * @param {Point} point
 * @param {string} using
 */
function vectorOf({ vector }, using) {
  const own = /** @type {number[] | number[][]} */ (Array.isArray(vector) ? vector : Object(vector)[using]);
  const all = /** @type {number[][]} */ (Array.isArray(own[0]) ? own : [own]);
  return Float32Array.from(all[0], (_, i) => all.reduce((sum, one) => sum + Number(one[i]), 0) / all.length);
}

function pauses(/** @type {AbortSignal} */ signal) {
  let since = performance.now();
  return async () => {
    if (performance.now() - since > workSlice) {
      await new Promise((resume) => setTimeout(resume));
      signal.throwIfAborted();
      since = performance.now();
    }
  };
}

/**
 * Returns the index of the spot nearest to a place, or -1. With a direction, only those that lie that way count.
 * @param {Spot[]} spots
 * @param {Spot} from
 * @param {Spot} [direction]
 */
function nearest(spots, from, direction) {
  const distances = spots.map(({ x, y }) => {
    const distance = Math.hypot(x - from.x, y - from.y);
    const ahead = !direction || (x - from.x) * direction.x + (y - from.y) * direction.y > distance / 2;
    return ahead ? distance : Infinity;
  });
  const least = Math.min(...distances);
  return least === Infinity ? -1 : distances.indexOf(least);
}

/**
 * Draws spots, of which one can be chosen by the pointer or by the arrow keys.
 * @param {Spot[]} spots
 * @param {(index: number) => void} chosen
 */
function plot(spots, chosen) {
  const label = "Map of the sample. The arrow keys move between its points.";
  const node = svg("svg", { viewBox: `0 0 ${width} ${height}`, tabindex: 0, role: "application", "aria-label": label });
  const dots = spots.map(({ x, y }) => svg("circle", { cx: x, cy: y, r: spots.length > 1000 ? 2.6 : 3.6 }));
  const ring = svg("circle", { class: "ring", r: 0 });
  node.append(...dots, ring);
  let at = { x: width / 2, y: height / 2 };
  const choose = (/** @type {number} */ index) => {
    if (index >= 0) {
      at = spots[index];
      ring.setAttribute("transform", `translate(${at.x} ${at.y})`);
      ring.setAttribute("r", "8");
      chosen(index);
    }
  };
  node.addEventListener("click", ({ clientX, clientY }) =>
    choose(nearest(spots, new DOMPoint(clientX, clientY).matrixTransform(node.getScreenCTM()?.inverse()))),
  );
  node.addEventListener("keydown", (event) => {
    if (event.key in arrows) {
      event.preventDefault();
      choose(nearest(spots, at, arrows[event.key]));
    }
  });
  return { node, dots };
}

/**
 * Returns the choice of a field and its legend, which colour the dots.
 * @param {Collection} c
 * @param {Point[]} points
 * @param {SVGElement[]} dots
 */
function colouring(c, points, dots) {
  const fields = fieldsOf(points);
  const paths = [...new Set([...categories(fields), ...fields.keys()])];
  const field = select(
    "colour",
    paths.map((path) => [path, path]),
    c.route.colour ?? paths[0],
  );
  const legend = el("ul", "legend");
  const paint = () => {
    const { classes, ofPoint } = classify(points, field.value);
    dots.forEach((dot, i) => {
      dot.setAttribute("class", ofPoint[i].colour);
    });
    const lines = classes.flatMap((one) => {
      const members = ofPoint.filter((own) => own === one).length;
      return members > 0 ? el("li", {}, el("i", one.colour), el("span", {}, one.label), count(members)) : [];
    });
    legend.replaceChildren(...lines);
  };
  field.addEventListener("change", () => {
    c.route.colour = field.value;
    history.replaceState(null, "", linkTo(c.route)); // which keeps the sample
    paint();
  });
  paint();
  return paths.length > 0 && el("section", "panel", labelled("Colour by", field), legend);
}

/**
 * @param {Collection} c
 * @param {string} using
 * @param {number} limit
 */
async function drawSample(c, using, limit) {
  const filter = { ...c.filter, must: { has_vector: using } };
  const body = { query: { sample: "random" }, filter, limit, with_payload: true, with_vector: [using] };
  /** @type {Point[]} */
  const points = (await c.call("points/query", body)).result.points.map((/** @type {Point} */ point) => ({
    ...point,
    score: undefined,
  }));
  if (points.length === 0) {
    return panel("Map", note("No point matches."));
  }
  const places = await layOut(
    points.map((point) => vectorOf(point, using)),
    pauses(c.signal),
  );
  const spots = places.map(({ x, y }) => ({
    x: margin + x * (width - 2 * margin),
    y: margin + y * (height - 2 * margin),
  }));
  const card = el("div", { ariaLive: "polite" }, note("Click a point, or move on the map with the arrow keys."));
  const { node, dots } = plot(spots, (index) => card.replaceChildren(pointCard(c, points[index], using)));
  return el(
    "div",
    "columns",
    panel(`A sample of ${counted(points.length, "point")}, with near vectors drawn together`, node),
    el("aside", "stack", colouring(c, points, dots), panel("Point", card)),
  );
}

export function mapTab(/** @type {Collection} */ c) {
  const names = denseVectors(c.info).map(([name]) => name);
  if (names.length === 0) {
    return panel("Map", note("A map needs dense vectors, and this collection has none."));
  }
  const where = filterBox(c.route.where);
  const vector = select(
    "using",
    names.map((name) => [name, name || "Unnamed"]),
    c.route.using ?? names[0],
  );
  const size = select(
    "size",
    sizes.map((n) => [n, count(Number(n))]),
    c.route.size ?? sizes[1],
  );
  const controls = form(
    () => go({ ...c.route, where: where.input.value.trim(), using: vector.value, size: size.value }),
    where.label,
    names.length > 1 && labelled("Vector", vector),
    labelled("Sample", size),
    el("button", { id: "draw", className: "primary" }, "Draw"),
  );
  return el("div", {}, controls, later(drawSample(c, vector.value, Number(size.value)), "Drawing the map…"));
}
