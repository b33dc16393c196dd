/** The daemon's HTTP interface; see docs/http.md. Paths are relative, to work under a prefix. */

/** @import {Filters, Range} from "./view.js" */

/**
 * @typedef {{labels: Record<string, string> | null, samples: number[]}} Series
 * @typedef {object} Timeline
 * @property {string} from
 * @property {string} until
 * @property {string} oldest
 * @property {string} first_step
 * @property {number} period_ns
 * @property {Record<string, string>} labels
 * @property {Series[]} series
 *
 * @typedef {object} Process
 * @property {number} pid
 * @property {string} runtime
 * @property {Record<string, string | number | null>} labels
 * @property {{complete: number, truncated: number, failed: number}} samples
 * @property {Record<string, number>} failures
 * @property {{reason: string, file: string | null, offset: number | null} | null} last_error
 * @property {number} last_sample
 *
 * @typedef {Record<string, {cause: string, remedy: string} | undefined>} Advice
 */

export class RequestError extends Error {
  /**
   * @param {number} status 0: there was no reply
   * @param {string} text
   */
  constructor(status, text) {
    super(text);
    this.status = status;
  }
}

/**
 * @param {string} path
 * @param {Record<string, string | number>} query
 */
function address(path, query = {}) {
  // Not the document's URL: fetch() refuses one that was opened with a password in it.
  const url = new URL(path, location.origin + location.pathname);
  for (const [key, value] of Object.entries(query)) url.searchParams.set(key, `${value}`);
  return url.href;
}

/**
 * @param {string} url
 * @param {AbortSignal} [signal]
 */
async function get(url, signal) {
  const reply = await fetch(url, { signal }).catch(() => {
    throw new RequestError(0, "It may have stopped, or the connection to it may be down.");
  });
  if (reply.ok) return reply;
  // Anything but plain text is some proxy's page.
  const isOurs = reply.headers.get("Content-Type")?.startsWith("text/plain");
  const text = isOurs ? await reply.text() : `HTTP ${reply.status} ${reply.statusText}`;
  throw new RequestError(reply.status, text.trim());
}

/**
 * @param {Record<string, string | number>} query
 * @param {AbortSignal} [signal]
 * @returns {Promise<Timeline>}
 */
export const getTimeline = async (query, signal) =>
  (await get(address("debug/timeline", query), signal)).json();

/**
 * @param {AbortSignal} signal
 * @returns {Promise<Process[]>}
 */
export const getProcesses = async (signal) =>
  (await get(address("debug/processes"), signal)).json();

/**
 * @param {AbortSignal} signal
 * @returns {Promise<Advice>}
 */
export const getAdvice = async (signal) => (await get(address("page/advice.json"), signal)).json();

/**
 * @param {Range} range
 * @param {{filters: Filters, interpreter: boolean}} view
 */
export const profileAddress = (range, { filters, interpreter }) =>
  address("debug/pprof/profile", {
    ...filters,
    ...range,
    ...(interpreter && { interpreter: "show" }),
  });

/**
 * A profile of bounded size, inflated, with each stack under its service.
 * @param {string} url from profileAddress()
 * @param {AbortSignal} signal
 */
export async function getProfile(url, signal) {
  const reply = await get(`${url}&budget=on&root=service`, signal);
  const inflated = new Response(reply.body?.pipeThrough(new DecompressionStream("gzip")));
  return new Uint8Array(await inflated.arrayBuffer());
}
