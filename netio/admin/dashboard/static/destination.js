// The page of one queue or topic.

import { purge, remove, unsubscribe } from "./actions.js";
import { call, reasonOf } from "./api.js";
import { peerColumns } from "./connections.js";
import { button, card, el, setNotice } from "./dom.js";
import { drain, figure, flowPanel } from "./flow.js";
import { change, count, none } from "./format.js";
import { History } from "./history.js";
import { pageURL } from "./links.js";
import { bodyColumn, messageList, sizeColumn } from "./messages.js";
import { table } from "./table.js";

/** @type {import("./table.js").Column<import("./api.js").Consumer>[]} */
const consumerColumns = [
  ...peerColumns,
  { title: "Subscription", text: (c) => c.subscription ?? none },
  { title: "Selector", text: (c) => c.selector ?? none },
  { title: "Unacked", style: "number", text: (c) => count(c.unacked) },
];

/** @type {import("./table.js").Column<import("./api.js").Subscription>[]} */
const subscriptionColumns = [
  { title: "Name", style: "wide", text: (s) => s.name ?? none },
  { title: "Client ID", text: (s) => s.client_id ?? none },
  { title: "User", text: (s) => s.user ?? none },
  { title: "Durable", text: (s) => s.durable ? "yes" : "no" },
  { title: "Consumers", style: "number", text: (s) => count(s.consumers) },
  { title: "Backlog", style: "number", text: (s) => count(s.backlog) },
];

/** @param {string} name @returns {import("./app.js").Page} */
export function destinationPage(name) {
  const isTopic = /^[a-z-]*topic:/i.test(name);
  const history = new History();
  const draining = figure("Time to drain");
  const published = figure("Published");
  const dead = figure("Dead-lettered");
  const flow = flowPanel(draining, published, dead);
  const consumers = table(consumerColumns.filter((c) => isTopic || c.title !== "Subscription"), (_, i) => String(i));
  const consumerNote = el("span", { class: "soft" });
  /** @param {import("./api.js").Subscription} s */
  const deleteButton = (s) => button("Delete", async () => await unsubscribe(s) && subscriptions.element.focus(), "danger");
  /** @type {ReturnType<typeof table<import("./api.js").Subscription>>} */
  const subscriptions = table([
    ...subscriptionColumns, { title: "Action", style: "number", controls: (s) => s.durable ? [deleteButton(s)] : [] },
  ], (s, i) => s.name ? JSON.stringify([s.name, s.client_id, s.user, s.durable]) : String(i));
  const messages = isTopic ? undefined : messageList(name, [
    { title: "ID", text: ({ message }) => message.id }, { ...bodyColumn, style: "widest" }, sizeColumn,
  ], "No message is waiting.");
  messages?.reload();

  const problem = el("p", { class: "notice bad", role: "alert", hidden: "" });
  const actions = el("div", { class: "heading", hidden: "" },
    ...isTopic ? [] : [el("a", { href: pageURL("dead", name) }, "Show as dead letters")],
    button("Purge", async () => await purge(name) && messages?.rewind(), "danger"),
    button("Delete", async () => await remove(name) && location.replace("#/"), "danger"));

  return {
    title: name,
    elements: [
      el("div", { class: "heading" }, el("h1", {}, name), actions), problem, ...flow.elements,
      card("Consumers", [consumerNote], consumers.element),
      messages?.element ?? card("Subscriptions", [], subscriptions.element),
    ],
    async update(overview, signal) {
      try {
        const d = await call("GET destination", { name }, signal);
        history.add(overview.time, d);
        flow.show(d, history);
        const { text, tone } = drain(d, history.growth());
        draining.show(text, `${change(history.growth())} a second`, tone);
        published.show(count(d.published), `${count(d.refused)} refused, ${count(d.duplicates)} duplicates`);
        dead.show(count(d.dead_lettered), `${count(d.failed)} failed, ${count(d.expired)} expired`);
        consumers.show(d.consumer_list, "Nothing consumes from here.");
        setNotice(consumerNote, d.consumers > d.consumer_list.length ? `${d.consumer_list.length} of ${count(d.consumers)}, the most unacked first` : "");
        subscriptions.show(d.subscriptions, "There are no subscriptions.");
        setNotice(problem, "");
        actions.hidden = false;
      } catch (error) {
        setNotice(problem, reasonOf(error));
      }
    },
  };
}
