// What the charts remember. The broker keeps no history, so it starts when the page opens.

/** @typedef {{time: number, in: number, out: number, backlog: number, afterGap: boolean}} Point */

const keptMilliseconds = 5 * 60_000;
const gapMilliseconds = 5000;

export class History {
  /** @type {Point[]} */
  points = [];
  #previous = -Infinity;
  #started = "";
  #afterGap = true;

  /**
   * Records flow. The broker measures rates between requests, so the first after a pause or a
   * restart only starts the clock.
   * @param {import("./api.js").Overview} overview @param {import("./api.js").Flow} flow
   */
  add(overview, flow) {
    const time = Date.parse(overview.time);
    if (time === this.#previous) return;
    const continues = overview.started === this.#started && time > this.#previous && time - this.#previous < gapMilliseconds;
    this.points = this.points.filter((p) => p.time > time - keptMilliseconds && p.time < time);
    if (continues) this.points.push({ time, in: flow.in_rate, out: flow.out_rate, backlog: flow.backlog, afterGap: this.#afterGap });
    this.#afterGap = !continues;
    this.#previous = time;
    this.#started = overview.started;
  }
}
