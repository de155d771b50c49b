// A chart of the last minutes. Its SVG stretches to fit and its labels are HTML, so resizing needs no code.

import { el, setText } from "./dom.js";
import { clock, compact, count } from "./format.js";

/** @typedef {import("./history.js").Point} Point */
/** @typedef {{key: "in" | "out" | "backlog", label: string}} Series */

const shortestSpan = 30_000;

/** @param {string} tag @param {Record<string, string>} attributes */
function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** The least round number at or above n whose half is round too. @param {number} n */
function ceiling(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= n) ?? 10);
}

/** Splits points where the page was not watching. @param {Point[]} points */
function runs(points) {
  /** @type {Point[][]} */
  const all = [];
  for (const point of points) {
    if (point.afterGap || all.length === 0) all.push([]);
    all[all.length - 1].push(point);
  }
  return all;
}

/** @param {string} title @param {Series[]} series */
export function chart(title, series) {
  const drawn = series.map(({ key, label }) => ({
    key,
    label,
    area: svg("path", { class: `area ${key}` }),
    line: svg("path", { class: `line ${key}` }),
    legend: el("span", { class: `key ${key}` }, label),
  }));
  const cursor = svg("path", { class: "cursor" });
  const plot = svg("svg", { viewBox: "0 0 1000 100", preserveAspectRatio: "none", role: "img" });
  plot.append(svg("path", { class: "grid", d: "M0 0H1000M0 50H1000M0 100H1000" }),
    ...drawn.map((s) => s.area), ...drawn.map((s) => s.line), cursor);
  const levels = [el("span"), el("span"), el("span", {}, "0")];
  const times = [el("span"), el("span"), el("span")];
  const pointedTime = el("span");
  const element = el("figure", { class: "card chart" },
    el("figcaption", {}, el("h2", {}, title), pointedTime, ...drawn.map((s) => s.legend)),
    el("div", { class: "levels", "aria-hidden": "true" }, ...levels), plot,
    el("div", { class: "times", "aria-hidden": "true" }, ...times));

  /** @type {Point[]} */
  let shown = [];
  /** How far across the plot the pointer is, from 0 to 1. @type {number | undefined} */
  let pointer;
  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    pointer = (event.clientX - box.left) / box.width;
    draw(shown);
  });
  plot.addEventListener("pointerleave", () => {
    pointer = undefined;
    draw(shown);
  });

  /** @param {Point[]} points */
  function draw(points) {
    shown = points;
    if (points.length === 0) return;
    const last = points[points.length - 1];
    const span = Math.max(last.time - points[0].time, shortestSpan);
    const start = last.time - span;
    const top = ceiling(Math.max(10, ...points.flatMap((p) => series.map((s) => p[s.key]))));
    /** @param {Point} p */
    const x = (p) => (1000 * (p.time - start) / span).toFixed(1);
    const pointed = points.find((p) => pointer !== undefined && p.time >= start + pointer * span);

    for (const { key, label, line, area, legend } of drawn) {
      const paths = runs(points).map((run) => ({
        along: `M${run.map((p) => `${x(p)} ${(100 - 100 * p[key] / top).toFixed(1)}`).join("L")}h0`,
        back: `V100H${x(run[0])}Z`,
      }));
      line.setAttribute("d", paths.map((p) => p.along).join(""));
      area.setAttribute("d", paths.map((p) => p.along + p.back).join(""));
      setText(legend, pointed ? `${label} ${count(pointed[key])}` : label);
    }
    cursor.setAttribute("d", pointed ? `M${x(pointed)} 0V100` : "");
    setText(pointedTime, pointed ? clock(pointed.time) : "");
    setText(levels[0], compact(top));
    setText(levels[1], compact(top / 2));
    times.forEach((label, i) => setText(label, clock(start + span * i / 2)));
    plot.setAttribute("aria-label", `${title}: ${series.map((s) => `${s.label} ${count(last[s.key])}`).join(", ")}`);
  }
  return { element, draw };
}
