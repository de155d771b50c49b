// The broker's JSON API, as docs/http.md gives it.

/**
 * @typedef {object} Flow
 * @property {number} backlog
 * @property {number} delayed
 * @property {number} producers
 * @property {number} consumers
 * @property {number} oldest_age_seconds
 * @property {number} in_rate
 * @property {number} out_rate
 * @property {number} published
 * @property {number} acked
 * @property {number} duplicates
 * @property {number} failed
 * @property {number} expired
 * @property {number} dead_lettered
 * @property {number} refused
 */

/**
 * @typedef {object} Overview
 * @property {string} version
 * @property {string} user
 * @property {string} time
 * @property {string} started
 * @property {{status: string, detail?: string}} health
 * @property {boolean} in_memory
 * @property {number} memory_used
 * @property {number} memory_limit
 * @property {number} disk_used
 * @property {number} disk_limit
 * @property {number} spilled_bytes
 * @property {number} connections
 * @property {Flow} totals
 * @property {Cluster | null} cluster
 */

/** @typedef {{node: number, address: string, urls: string[], role: string, connected: boolean, lag: number, lag_bytes: number}} Member */
/** @typedef {{node: number, role: string, leader: number, term: number, async: boolean, at_risk_bytes: number, members: Member[]}} Cluster */

/** @typedef {Flow & {destination: string}} Destination */
/** @typedef {{protocol?: string, remote?: string, user?: string, client_id?: string}} Peer */
/** @typedef {Peer & {since: string}} Connection */
/** @typedef {Peer & {unacked: number, subscription?: string, selector?: string}} Consumer */
/** @typedef {{name?: string, client_id?: string, user?: string, durable?: boolean, backlog: number, consumers: number}} Subscription */
/** @typedef {Destination & {subscriptions: Subscription[], consumer_list: Consumer[]}} Detail */
/** @typedef {{id: string, timestamp?: string, properties?: Record<string, unknown>, body?: unknown, body_base64?: string}} Message */
/** @typedef {{size: number, cut: boolean, message: Message}} Browsed */

/**
 * @typedef {{
 *   "GET overview": Overview,
 *   "GET destinations": {time: string, total: number, destinations: Destination[]},
 *   "GET destination": Detail,
 *   "GET connections": {total: number, connections: Connection[]},
 *   "GET messages": {more: boolean, messages: Browsed[]},
 *   "POST purge": {purged: number},
 *   "POST requeue": {requeued: number},
 *   "DELETE destination": {},
 *   "DELETE subscription": {},
 * }} Answers
 */

/** @typedef {Record<string, string>} Query */

/** A request that failed. Its message is for the reader; status 0 means that there was no answer. */
export class Failure extends Error {
  /** @param {number} status @param {string} [reason] */
  constructor(status, reason = `The answer was HTTP ${status}.`) {
    super(status === 403 ? `You do not have the right to do this: ${reason}` : reason.charAt(0).toUpperCase() + reason.slice(1));
    this.status = status;
  }
}

/** @param {unknown} error */
export const statusOf = (error) => error instanceof Failure ? error.status : undefined;

/** @param {unknown} error */
export const reasonOf = (error) => error instanceof Error ? error.message : String(error);

/** @param {string} path @param {Query} query */
export function apiURL(path, query) {
  // The page's own URL may hold a password, and fetch refuses such a base.
  return new URL(`api/v1/${path}?${new URLSearchParams(query)}`, location.origin + location.pathname).href;
}

/**
 * @template {keyof Answers} Request
 * @param {Request} request
 * @param {Query} [query]
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answers[Request]>}
 */
export async function call(request, query = {}, signal) {
  const [method, path] = request.split(" ");
  const silent = () => { throw new Failure(0, "The broker does not answer."); };
  // With this header a refused login is an answer, and not the browser's prompt for a password.
  const headers = { "X-Requested-With": "fetch" };
  const response = await fetch(apiURL(path, query), { method, headers, signal, cache: "no-store" }).catch(silent);
  if (response.ok) return response.json().catch(silent);
  const refusal = await response.json().catch(() => undefined); // a proxy's is not JSON
  throw new Failure(response.status, refusal?.error?.reason);
}
