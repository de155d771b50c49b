// Changes to the broker, and what came of them.

import { call, reasonOf, statusOf } from "./api.js";
import { button, byId, confirmed, el } from "./dom.js";
import { plural } from "./format.js";

/**
 * Says how a change ended. A failure stays until it is dismissed.
 * @param {Promise<string>} change
 * @returns {Promise<boolean>} whether it was made
 */
async function report(change) {
  const notice = el("p", { id: "outcome", class: "notice" }, "Working…");
  byId("outcomes").replaceChildren(notice);
  try {
    notice.textContent = await change;
    setTimeout(() => notice.remove(), 6000);
    return true;
  } catch (error) {
    const doubt = statusOf(error) === 0 ? " The change may or may not have been made." : "";
    notice.classList.add("bad");
    notice.replaceChildren(reasonOf(error) + doubt, button("Dismiss", () => notice.remove()));
    return false;
  }
}

/** @param {string} name */
export async function purge(name) {
  return await confirmed(`Purge ${name}?`, "Its waiting messages are discarded. This cannot be undone.", "Purge") &&
    report(call("POST purge", { name }).then(({ purged }) => `Purged ${plural(purged, "message")}.`));
}

/** @param {string} name */
export async function remove(name) {
  return await confirmed(`Delete ${name}?`, "It is deleted with all its messages. This cannot be undone.", "Delete") &&
    report(call("DELETE destination", { name }).then(() => `Deleted ${name}.`));
}

/** @param {import("./api.js").Subscription} subscription */
export async function unsubscribe({ name = "", client_id = "", user = "" }) {
  return await confirmed(`Delete the subscription ${name}?`, "The messages kept for it are discarded. This cannot be undone.", "Delete") &&
    report(call("DELETE subscription", { subscription: name, client_id, user }).then(() => `Deleted the subscription ${name}.`));
}

/** @param {string} name @param {string} selector */
function requeue(name, selector) {
  return report(call("POST requeue", { name, selector }).then(({ requeued }) => `Requeued ${plural(requeued, "message")}.`));
}

/** @param {string} name @param {string} id */
export function requeueOne(name, id) {
  return requeue(name, `JMSMessageID = '${id.replaceAll("'", "''")}'`);
}

/** @param {string} name @param {string} selector */
export async function requeueAll(name, selector) {
  const which = selector === "" ? "Every dead letter" : `Every dead letter that matches ${selector}`;
  return await confirmed(`Requeue from ${name}?`, `${which} goes back to where it came from, to be delivered again.`, "Requeue") &&
    requeue(name, selector);
}
