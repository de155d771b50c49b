// What the charts remember. The broker keeps no history, so it starts when the page opens.

/** @typedef {{time: number, in: number, out: number, backlog: number, afterGap: boolean}} Point */

const keptMilliseconds = 5 * 60_000;
const gapMilliseconds = 5000;
const trendMilliseconds = 4000;

export class History {
  /** @type {Point[]} */
  points = [];
  #previous = -Infinity;
  #published = 0;
  #afterGap = true;

  /**
   * Records flow. The broker measures rates between requests, so the first after a pause, or
   * after counters were reset, only starts the clock.
   * @param {string} at @param {import("./api.js").Flow} flow
   */
  add(at, flow) {
    const time = Date.parse(at);
    if (time === this.#previous) return;
    const continues = flow.published >= this.#published && time > this.#previous && time - this.#previous < gapMilliseconds;
    this.points = this.points.filter((p) => p.time > time - keptMilliseconds && p.time < time);
    if (continues) this.points.push({ time, in: flow.in_rate, out: flow.out_rate, backlog: flow.backlog, afterGap: this.#afterGap });
    this.#afterGap = !continues;
    this.#previous = time;
    this.#published = flow.published;
  }

  /** How much the backlog has lately grown in a second, if that is known yet. */
  growth() {
    const last = this.points.at(-1);
    const first = this.points.find((p) => p.time > this.#previous - trendMilliseconds);
    if (!first || !last || first === last) return undefined;
    return 1000 * (last.backlog - first.backlog) / (last.time - first.time);
  }
}
