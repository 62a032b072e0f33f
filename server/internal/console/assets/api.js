// The console's only way to the server.

/**
 * @typedef {number | bigint | string} Id
 * @typedef {{id: Id, score?: number, payload: Record<string, unknown>, vector?: unknown}} Point
 * @typedef {{size: number, distance: string, datatype?: string, multivector_config?: object}} VectorParams
 * @typedef {object} Info
 * @property {string} status
 * @property {number} points_count
 * @property {number} segments_count
 * @property {{queries: number, recall: number, low: number, high: number}} [audit]
 * @property {Record<string, {data_type: string, points: number}>} payload_schema
 * @property {{recall: number, params: {vectors?: object, sparse_vectors?: Record<string, {modifier?: string}>}}} config
 */

const root = new URL("../", import.meta.url);
const keyName = `segivf key for ${root.pathname}`;

/** The API key is kept until the tab closes. */
export const key = {
  get: () => sessionStorage.getItem(keyName),
  set: (/** @type {string} */ value) => sessionStorage.setItem(keyName, value),
  forget: () => sessionStorage.removeItem(keyName),
};

/** The error for a request that needs a key, or another one. */
export class KeyNeeded extends Error {}

/**
 * Keeps the integers that a float would round, such as large ids.
 * @param {string} _name
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function exactIntegers(_name, value, context) {
  const rounded = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return rounded && context?.source && /^-?\d+$/.test(context.source) ? BigInt(context.source) : value;
}

/**
 * @param {unknown} value
 * @param {number} [indent]
 */
export function toJSON(value, indent) {
  const { rawJSON } = /** @type {JSON & {rawJSON: (text: string) => unknown}} */ (JSON);
  return JSON.stringify(value, (_, v) => (typeof v === "bigint" ? rawJSON(String(v)) : v), indent);
}

/** A header holds bytes, and the server compares them with its key's UTF-8. */
const asBytes = (/** @type {string} */ text) => String.fromCharCode(...new TextEncoder().encode(text));

/**
 * Returns the response to a request, or throws what the server says is wrong.
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {object} [body] makes it a POST
 */
export async function request(path, signal, body) {
  const secret = key.get();
  const response = await fetch(new URL(path, root), {
    method: body ? "POST" : "GET",
    headers: { "content-type": "application/json", ...(secret && { "api-key": asBytes(secret) }) },
    body: body && toJSON(body),
    cache: "no-store",
    signal,
  }).catch((cause) => {
    throw new Error("The server doesn't answer.", { cause });
  });
  if (response.status === 401) {
    throw new KeyNeeded();
  }
  if (!response.ok) {
    const isJSON = response.headers.get("content-type") === "application/json";
    throw new Error(isJSON ? (await response.json()).status.error : await response.text());
  }
  return response;
}

/**
 * Returns the envelope of an answer: its result, its time and any explanation.
 * @param {Parameters<typeof request>} args
 */
export async function call(...args) {
  const text = await (await request(...args)).text();
  const hasLongInteger = /[:,[]-?\d{16}/.test(text); // looking at each number of a thousand vectors is slow
  return JSON.parse(text, hasLongInteger ? exactIntegers : undefined);
}

export const pathOf = (/** @type {string} */ collection) => `collections/${encodeURIComponent(collection)}`;

/**
 * @template T
 * @param {Record<string, T> | {}} members
 * @returns {[string, T][]}
 */
export const byName = (members) => Object.entries(members).sort(([a], [b]) => a.localeCompare(b));

/**
 * Lists a collection's dense vectors by name. The unnamed one is "".
 * @param {Info} info
 * @returns {[string, VectorParams][]}
 */
export function denseVectors({ config }) {
  const vectors = config.params.vectors ?? {};
  const unnamed = "distance" in vectors && typeof vectors.distance === "string";
  return byName(unnamed ? { "": vectors } : vectors);
}

export const sparseVectors = (/** @type {Info} */ info) => byName(info.config.params.sparse_vectors ?? {});
