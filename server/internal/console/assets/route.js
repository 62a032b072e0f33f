// What the page shows is all in the fragment of its address, so a link or the Back button brings it back.

import { call, pathOf } from "./api.js";

/**
 * @typedef {"collection" | "tab" | "where" | "text" | "in" | "like" | "using" | "from" | "colour" | "size"} Setting
 * @typedef {Partial<Record<Setting, string>>} Route
 * @typedef {Awaited<ReturnType<typeof openCollection>>} Collection
 */

/** @returns {Route} */
export const currentRoute = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export const linkTo = (/** @type {Route} */ route) =>
  `#${new URLSearchParams(Object.entries(route).filter(([, value]) => value))}`;

/** Goes to a route, or shows it afresh. */
export function go(/** @type {Route} */ route) {
  if (linkTo(route) === location.hash) {
    dispatchEvent(new Event("hashchange"));
  }
  location.hash = linkTo(route);
}

/**
 * Returns a collection as one showing of a route sees it.
 * @param {string} name
 * @param {Route} route
 * @param {AbortSignal} signal
 */
export async function openCollection(name, route, signal) {
  /** @type {import("./api.js").Info} */
  const info = (await call(pathOf(name), signal)).result;
  return {
    name,
    info,
    route,
    signal,
    filter: route.where ? { where: route.where } : undefined,
    call: (/** @type {string} */ path, /** @type {object | undefined} */ body = undefined) =>
      call(`${pathOf(name)}/${path}`, signal, body),
    /** Returns a route that keeps the collection and the filter. */
    to: (/** @type {Route} */ settings) => ({ collection: name, where: route.where, ...settings }),
  };
}
