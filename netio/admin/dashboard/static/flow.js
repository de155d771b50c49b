// The figures and charts of messages passing through: of the whole broker, or of one destination.

import { chart } from "./chart.js";
import { el, setText } from "./dom.js";
import { count, duration, none, plural, rate } from "./format.js";

/** @typedef {import("./api.js").Flow} Flow */

/**
 * When the backlog will be gone at the present pace, or why it will not. That pace is not the
 * difference of the rates: a topic's message leaves once for each subscriber, and others expire.
 * @param {Flow} flow @param {number | undefined} growth of the backlog, a second
 */
export function drain({ backlog, delayed, consumers, out_rate }, growth) {
  if (backlog === 0) return { text: none, tone: "soft" };
  if (backlog === delayed) return { text: "delayed", tone: "soft" };
  if (consumers === 0) return { text: "no consumer", tone: "warn" };
  // Less than a second's work is in flight, and says nothing of a trend.
  if (backlog < out_rate) return { text: "keeping up", tone: "soft" };
  if (growth === undefined) return { text: "…", tone: "soft" };
  if (growth < 0) return { text: duration(backlog / -growth), tone: "" };
  if (growth > 0) return { text: "growing", tone: "warn" };
  return { text: out_rate === 0 ? "stalled" : "steady", tone: "warn" };
}

/** @param {Flow} flow */
export const oldest = (flow) => flow.backlog === 0 ? none : duration(flow.oldest_age_seconds);

/** One large figure with a note under it. @param {string} label @param {string} [series] gives it a chart's colour */
export function figure(label, series) {
  const value = el("dd", { class: "value" }, none);
  const note = el("dd", { class: "note" }, "\u00a0");
  return {
    element: el("div", { "data-figure": label }, el("dt", series ? { class: `key ${series}` } : {}, label), value, note),
    /** @param {string} text @param {string} remark */
    show(text, remark, tone = "") {
      setText(value, text);
      setText(note, remark);
      value.className = `value ${tone}`;
    },
  };
}

/** @param {{element: HTMLElement}[]} more figures, to go after those of the flow */
export function flowPanel(...more) {
  const arriving = figure("In per second", "in");
  const leaving = figure("Out per second", "out");
  const backlog = figure("Backlog", "backlog");
  const charts = [
    chart("Messages per second", [{ key: "in", label: "In" }, { key: "out", label: "Out" }]),
    chart("Messages waiting", [{ key: "backlog", label: "Backlog" }]),
  ];
  return {
    elements: [
      el("dl", { class: "card figures" }, ...[arriving, leaving, backlog, ...more].map((f) => f.element)),
      el("div", { class: "charts" }, ...charts.map((c) => c.element)),
    ],
    /** @param {Flow} flow @param {import("./history.js").History} history */
    show(flow, history) {
      arriving.show(rate(flow.in_rate), `from ${plural(flow.producers, "producer")}`);
      leaving.show(rate(flow.out_rate), `to ${plural(flow.consumers, "consumer")}`);
      backlog.show(count(flow.backlog), flow.backlog === 0 ? "nothing waits" : `oldest ${oldest(flow)}`);
      for (const c of charts) c.draw(history.points);
    },
  };
}
