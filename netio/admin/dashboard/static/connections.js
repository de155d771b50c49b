// The page of connected clients.

import { call } from "./api.js";
import { el } from "./dom.js";
import { moment, none } from "./format.js";
import { listing } from "./listing.js";
import { table } from "./table.js";

/** @type {import("./table.js").Column<import("./api.js").Peer>[]} */
export const peerColumns = [
  { title: "Address", text: (p) => p.remote ?? none },
  { title: "Protocol", text: (p) => p.protocol ?? none },
  { title: "User", text: (p) => p.user ?? none },
  { title: "Client ID", text: (p) => p.client_id ?? none },
];

/** @type {import("./table.js").Column<import("./api.js").Connection>[]} */
const columns = [...peerColumns, { title: "Since", text: (c) => moment(c.since) }];

/** @returns {import("./app.js").Page} */
export function connectionsPage() {
  const list = listing("Clients, the oldest first", [], table(columns, (_, i) => String(i)), async (range, signal) => {
    const { connections, total } = await call("GET connections", range, signal);
    return { rows: connections, total, whenEmpty: "No client is connected." };
  });
  list.element.classList.add("live");
  return { title: "Connections", elements: [el("h1", {}, "Connections"), list.element], update: list.poll };
}
