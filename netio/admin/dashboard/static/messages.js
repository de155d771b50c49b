// Browsing a queue, and one message in full.

import { apiURL, call, statusOf } from "./api.js";
import { button, el } from "./dom.js";
import { bytes, moment } from "./format.js";
import { listing } from "./listing.js";
import { table } from "./table.js";

/** @typedef {import("./api.js").Browsed} Browsed */
/** @typedef {import("./table.js").Column<Browsed>} Column */

/** @param {unknown} value @param {number} [indent] */
export const asText = (value, indent) => typeof value === "string" ? value : JSON.stringify(value, null, indent) ?? "";

/** @type {Column} */
export const bodyColumn = {
  title: "Body",
  text: ({ message }) => message.body_base64 ? "(binary)" : asText(message.body).slice(0, 200),
};

/** @type {Column} */
export const sizeColumn = { title: "Size", style: "number", text: ({ size }) => bytes(size) };

/** @param {string} title @param {object} values */
function fields(title, values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, asText(value))]);
  return pairs.length === 0 ? [] : [el("h3", {}, title), el("dl", { class: "fields" }, ...pairs)];
}

/** @param {string} name of its queue @param {Browsed} browsed */
function showMessage(name, { size, cut, message }) {
  const { properties = {}, body, body_base64, ...headers } = message;
  /** @type {HTMLDialogElement} */
  const dialog = el("dialog", { class: "message", "aria-label": "Message" },
    el("header", {}, el("h2", {}, "Message"), button("Close", () => dialog.close())),
    ...fields("Headers", headers),
    ...fields("Properties", properties),
    el("h3", {}, `Body, ${bytes(size)}${body_base64 ? ", in base64" : ""}${cut ? " (only its start is shown)" : ""}`),
    el("pre", {}, body_base64 ?? asText(body, 2)),
    el("footer", {}, el("a", { href: apiURL("body", { name, id: message.id }), download: "" }, "Download the body")));
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * Lists a queue's messages. Browsing may read the disk, so it is done when asked for and not every second.
 * @param {string} name @param {Column[]} columns @param {string} whenEmpty
 */
export function messageList(name, columns, whenEmpty) {
  let selector = "";
  const input = el("input", { type: "search", "aria-label": "Selector", placeholder: "Selector, as in region = 'eu'", spellcheck: "false" });
  const form = el("form", {}, input, el("button", {}, "Browse"));
  /** @type {Column} */
  const sent = {
    title: "Sent",
    controls: (row) => [button(moment(row.message.timestamp), () => showMessage(name, row), "link")],
  };
  // A topic's message that died in two subscriptions is there twice, under one id.
  const rows = table([sent, ...columns], ({ message }) => JSON.stringify([message.id, message.properties]));
  const list = listing("Messages", [form], rows, async (range, signal) => {
    const page = await call("GET messages", { name, selector, ...range }, signal).catch((error) => {
      if (statusOf(error) !== 404) throw error;
      return { messages: [], more: false };
    });
    return { rows: page.messages, more: page.more, whenEmpty: selector === "" ? whenEmpty : "No message matches." };
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    selector = input.value.trim();
    list.rewind();
  });
  return { ...list, selector: () => selector };
}
