// The first page: the whole broker, and its destinations.

import { call } from "./api.js";
import { el } from "./dom.js";
import { drain, figure, flowPanel, oldest } from "./flow.js";
import { bytes, change, count, none, rate } from "./format.js";
import { History } from "./history.js";
import { destinationLink } from "./links.js";
import { listing } from "./listing.js";
import { table } from "./table.js";

/** @type {import("./table.js").Column<import("./api.js").Destination & {growth?: number}>[]} */
const columns = [
  { title: "Name", style: "wide", sort: "name", controls: (d) => destinationLink(d.destination) },
  { title: "In/s", style: "number", sort: "in_rate", text: (d) => rate(d.in_rate) },
  { title: "Out/s", style: "number", sort: "out_rate", text: (d) => rate(d.out_rate) },
  { title: "Backlog", style: "number", sort: "backlog", text: (d) => count(d.backlog) },
  { title: "Oldest", style: "number", sort: "oldest_age_seconds", text: oldest },
  { title: "Consumers", style: "number", sort: "consumers", text: (d) => count(d.consumers) },
  { title: "Dead-lettered", style: "number", sort: "dead_lettered", text: (d) => count(d.dead_lettered) },
  { title: "Time to drain", style: "number", text: (d) => drain(d, d.growth).text, tone: (d) => drain(d, d.growth).tone },
];

function destinations() {
  /** Those of the rows in view. @type {Map<string, History>} */
  let histories = new Map();
  let sort = "backlog";
  let descending = true;
  const filter = el("input", { type: "search", "aria-label": "Filter by name", placeholder: "Filter by name", spellcheck: "false" });
  const kind = el("select", { "aria-label": "Kind" }, new Option("Queues and topics", ""), new Option("Queues", "queue"), new Option("Topics", "topic"));
  const rows = table(columns, (d) => d.destination, (chosen) => {
    descending = chosen === sort ? !descending : chosen !== "name";
    sort = chosen;
    list.rewind();
  });
  const list = listing("Destinations", [filter, kind], rows, async (range, signal) => {
    rows.markSorted(sort, descending);
    const query = { filter: filter.value, kind: kind.value, sort, order: descending ? "desc" : "asc", ...range };
    const { destinations, total, time } = await call("GET destinations", query, signal);
    histories = new Map(destinations.map((d) => [d.destination, histories.get(d.destination) ?? new History()]));
    const withGrowth = destinations.map((d) => {
      const history = histories.get(d.destination);
      history?.add(time, d);
      return { ...d, growth: history?.growth() };
    });
    const whenEmpty = query.filter || query.kind ? "No destination matches." : "No queues or topics yet. They appear when a client uses them.";
    return { rows: withGrowth, total, whenEmpty };
  });
  filter.addEventListener("input", list.rewind);
  kind.addEventListener("change", list.rewind);
  list.element.classList.add("live");
  return list;
}

/** A figure with a bar that shows how near its limit it is. @param {string} label */
function gauge(label) {
  const { element, show } = figure(label);
  const bar = el("progress", { "aria-label": `${label} in use`, value: "0" });
  element.append(el("dd", {}, bar));
  return {
    element,
    /** @param {number} used @param {number} limit is 0 if there is none of it */
    show(used, limit) {
      bar.hidden = limit === 0;
      if (limit === 0) return show(none, "not in use", "soft");
      show(bytes(used), `of ${bytes(limit)}`);
      bar.value = used / limit;
      bar.className = bar.value < 0.9 ? "soft" : "warn";
    },
  };
}

/** @param {History} history @returns {import("./app.js").Page} */
export function overviewPage(history) {
  const memory = gauge("Memory");
  const disk = gauge("Disk");
  // No time to drain here: one queue may empty while another grows.
  const trend = figure("Backlog per second");
  const flow = flowPanel(trend, memory, disk);
  const list = destinations();
  return {
    title: "Overview",
    elements: [el("h1", { class: "unseen" }, "Overview"), ...flow.elements, list.element],
    update(overview) {
      flow.show(overview.totals, history);
      const growth = history.growth();
      trend.show(change(growth), growth === undefined ? "measuring" : ["draining", "steady", "growing"][Math.sign(growth) + 1]);
      memory.show(overview.memory_used, overview.memory_limit);
      disk.show(overview.disk_used, overview.in_memory ? 0 : Math.max(overview.disk_limit, 1));
      list.poll();
    },
  };
}
