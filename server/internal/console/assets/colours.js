// Sorts points into a few classes by a field, each with a colour of the style sheet.

import { count } from "./dom.js";
import { scalars } from "./payload.js";

/**
 * @typedef {import("./payload.js").Scalar | undefined} Value
 * @typedef {{label: string, colour: string, holds: (value: Value) => boolean}} Class
 */

const hues = 8;
const shades = 5;

/** @returns {Class[]} */
function byRange(/** @type {number[]} */ numbers) {
  numbers.sort((a, b) => a - b);
  const starts = [
    ...new Set(Array.from({ length: shades }, (_, i) => numbers[Math.floor((i * numbers.length) / shades)])),
  ];
  return starts.map((start, i) => {
    const end = numbers.findLast((n) => n < (starts[i + 1] ?? Infinity)) ?? start;
    const write = (/** @type {number} */ n) => (Math.abs(n) < 1e4 ? String(Number(n.toPrecision(4))) : count(n));
    return {
      label: start === end ? write(start) : `${write(start)} to ${write(end)}`,
      colour: `shade${i}`,
      holds: (value) => typeof value === "number" && value >= start && value <= end,
    };
  });
}

/** @returns {Class[]} */
function byValue(/** @type {Value[]} */ values) {
  /** @type {Map<Value, number>} */
  const counts = new Map();
  for (const value of values) {
    counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  return [...counts]
    .sort((a, b) => b[1] - a[1])
    .slice(0, hues)
    .map(([own], i) => ({ label: String(own), colour: `hue${i}`, holds: (value) => value === own }));
}

/**
 * Returns the classes, and that of each point. A point with several values goes by its first.
 * @param {import("./api.js").Point[]} points
 * @param {string} field
 */
export function classify(points, field) {
  const values = points.map((point) => [...scalars(point.payload)].find(([path]) => path === field)?.[1]);
  const present = values.filter((value) => value !== undefined);
  const numbers = present.filter((value) => typeof value === "number");
  const classes =
    numbers.length === present.length && new Set(numbers).size > hues ? byRange(numbers) : byValue(present);
  const rest = { label: "Other or none", colour: field ? "rest" : "hue0", holds: () => true };
  return { classes: [...classes, rest], ofPoint: values.map((v) => classes.find(({ holds }) => holds(v)) ?? rest) };
}
