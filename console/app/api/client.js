// Requests to the native API. The key is kept for this tab alone, and is never a cookie.
/** @import { Operation } from "./types.d.ts" */

const KEY_ITEM = "airlock.key";
const PAGE_SIZE = 1000;
const WAIT = { Prefer: "wait=30" };
/** The Date header counts whole seconds, so a smaller difference says nothing. */
const SKEW_MIN_MS = 3000;

let skewMs = 0;

export class ApiError extends Error {
  /** @param {number} status 0 if no reply came @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error @param {number} status */
export const hasStatus = (error, status) => error instanceof ApiError && error.status === status;

/** Fires "refused" when the server no longer takes the key. */
export const session = new EventTarget();

export const storedKey = () => sessionStorage.getItem(KEY_ITEM);

/** @param {string} key */
export const storeKey = (key) => sessionStorage.setItem(KEY_ITEM, key);

/** The time by the server's clock, which its records are stamped with. */
export const serverNow = () => Date.now() + skewMs;

/**
 * A template tag that keeps each value within its own segment or parameter.
 * @param {TemplateStringsArray} parts @param {...(string | number)} values
 */
export const url = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** @param {number} status @param {string} body */
export function errorOf(status, body) {
  if (status === 0) return new ApiError(0, "the server cannot be reached");
  if (status === 401) session.dispatchEvent(new Event("refused"));
  try {
    return new ApiError(status, JSON.parse(body).message);
  } catch {
    return new ApiError(status, `something between here and the server answered ${status}`);
  }
}

/**
 * @typedef {object} Options
 * @property {object} [json] the body
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 */

/**
 * The reply, if it is a success.
 * @param {string} method @param {string} path @param {Options} [options]
 */
export async function send(method, path, { json, headers, signal } = {}) {
  const response = await fetch(path, {
    method,
    signal,
    cache: "no-store",
    redirect: "error",
    headers: {
      "X-API-Key": storedKey() ?? "",
      ...(json && { "Content-Type": "application/json" }),
      ...headers,
    },
    ...(json && { body: JSON.stringify(json) }),
  }).catch((error) => {
    throw signal?.aborted ? error : errorOf(0, "");
  });
  const skew = Date.parse(response.headers.get("Date") ?? "") - Date.now();
  skewMs = Math.abs(skew) > SKEW_MIN_MS ? skew : 0;
  if (!response.ok) throw errorOf(response.status, await response.text());
  return response;
}

/** @param {string} path @param {Options} [options] @returns {Promise<any>} */
export const get = async (path, options) => (await send("GET", path, options)).json();

/** @param {string} path @param {object} [json] @returns {Promise<any>} */
export const post = async (path, json) => (await send("POST", path, { json })).json();

/** Every item of a collection. @param {string} path @returns {Promise<any[]>} */
export async function list(path) {
  const items = [];
  for (let cursor = ""; ;) {
    const page = await get(path + url`?limit=${PAGE_SIZE}` + cursor);
    items.push(...page.data);
    if (!page.next_cursor) return items;
    cursor = url`&cursor=${page.next_cursor}`;
  }
}

/**
 * Starts an operation, and returns it once it has succeeded.
 * @param {string} method @param {string} path @param {object} [json] @param {Record<string, string>} [headers]
 * @returns {Promise<Operation>}
 */
export async function operate(method, path, json, headers) {
  const accepted = await (await send(method, path, { json, headers: { ...WAIT, ...headers } })).json();
  /** @type {Operation | undefined} */
  let operation = accepted.operation;
  while (!operation?.completed_at)
    operation = await get(url`/v1/operations/${accepted.operation_id}`, { headers: WAIT });
  if (operation.state !== "succeeded")
    throw new Error(operation.terminal_error?.message ?? `the operation ${operation.state}`);
  return operation;
}
