// The members of a cluster, and on a node that does not lead, the way to the one that does.

import { byId, card, el, setText } from "./dom.js";
import { bytes, count, none } from "./format.js";
import { table } from "./table.js";

/** @typedef {import("./api.js").Member & {own: boolean, lagKnown: boolean}} Row */

/** @type {import("./table.js").Column<Row>[]} */
const columns = [
  { title: "Node", text: (m) => `${m.node}${m.own ? " (this one)" : ""}` },
  { title: "Role", text: (m) => m.role },
  { title: "Address", text: (m) => m.address },
  { title: "Link", text: (m) => m.connected ? "up" : "down", tone: (m) => m.connected ? "" : "bad" },
  { title: "Entries behind", style: "number", text: (m) => m.lagKnown ? count(m.lag) : none },
  { title: "Bytes behind", style: "number", text: (m) => m.lagKnown ? bytes(m.lag_bytes) : none },
];

const members = table(columns, (m) => String(m.node));
const summary = el("span", { class: "soft" });
const role = el("span");
const link = el("a", {}, "Open the leader's dashboard");
byId("following").append(role, " ", link);
byId("cluster").append(card("Cluster", [summary], members.element));

/**
 * Reports whether this broker has pages to show, which only a single node or a leader does.
 * @param {import("./api.js").Cluster | null} cluster
 * @param {boolean} atHome
 */
export function showCluster(cluster, atHome) {
  const leads = cluster === null || cluster.role === "leader";
  byId("view").hidden = !leads;
  byId("following").hidden = leads;
  byId("cluster").hidden = cluster === null || (leads && !atHome);
  if (cluster === null) return true;

  const mode = cluster.async ? `asynchronous, ${bytes(cluster.at_risk_bytes)} at risk` : "synchronous";
  setText(summary, `term ${cluster.term} · ${mode}`);
  members.show(cluster.members.map((m) => ({ ...m, own: m.node === cluster.node, lagKnown: leads })), "This node has yet to join its cluster.");
  setText(role, cluster.leader === 0 ? `Node ${cluster.node} knows of no leader.`
    : `Node ${cluster.node} is a ${cluster.role === "joining" ? "newcomer" : cluster.role}. Node ${cluster.leader} is the leader, and has the queues and the clients.`);
  const url = cluster.members.find((m) => m.node === cluster.leader)?.urls.find((u) => /^https?:\/\//.test(u));
  link.hidden = url === undefined;
  if (url !== undefined) link.href = `${url}/${location.hash}`;
  return leads;
}
