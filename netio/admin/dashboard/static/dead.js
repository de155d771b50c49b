// The page of a dead-letter queue.

import { purge, requeueAll, requeueOne } from "./actions.js";
import { call } from "./api.js";
import { button, el, setText } from "./dom.js";
import { none, plural } from "./format.js";
import { destinationLink, pageURL } from "./links.js";
import { asText, bodyColumn, messageList } from "./messages.js";

/** @param {import("./api.js").Browsed} row @param {string} key */
const property = (row, key) => asText(row.message.properties?.[key]);

/** @param {string} name @returns {import("./app.js").Page} */
export function deadLettersPage(name) {
  const list = messageList(name, [
    { title: "Origin", controls: (row) => property(row, "originalDestination") ? destinationLink(property(row, "originalDestination")) : [none] },
    { title: "Cause", style: "wide", text: (row) => property(row, "dlqDeliveryFailureCause") || none },
    bodyColumn,
    {
      title: "Action",
      style: "number",
      controls: (row) => [button("Requeue", async () => await requeueOne(name, row.message.id) && list.reload())],
    },
  ], "There are no dead letters.");
  list.reload();

  // A policy may name any queue for its dead letters.
  const queue = el("input", { "aria-label": "Dead-letter queue", value: name, required: "", spellcheck: "false" });
  const form = el("form", {}, queue, el("button", {}, "Open"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    location.hash = pageURL("dead", queue.value);
  });
  const size = el("span", { class: "soft" });
  /** @type {number | undefined} */
  let backlog;

  return {
    title: "Dead letters",
    elements: [
      el("div", { class: "heading" }, el("h1", {}, "Dead letters ", size), form,
        button("Requeue all", async () => await requeueAll(name, list.selector()) && list.rewind()),
        button("Purge", async () => await purge(name) && list.rewind(), "danger")),
      list.element,
    ],
    async update(_, signal) {
      // The queue does not exist before its first dead letter, and the list reports any other failure.
      const found = await call("GET destination", { name }, signal).catch(() => undefined);
      setText(size, found ? plural(found.backlog, "message") : "");
      if (found?.backlog !== backlog && list.selector() === "") list.poll();
      backlog = found?.backlog;
    },
  };
}
