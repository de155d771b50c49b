// Chooses the page from the URL's fragment, and keeps it up to date while it can be seen.

import { call, statusOf } from "./api.js";
import { showCluster } from "./cluster.js";
import { connectionsPage } from "./connections.js";
import { deadLettersPage } from "./dead.js";
import { destinationPage } from "./destination.js";
import { byId } from "./dom.js";
import { History } from "./history.js";
import { overviewPage } from "./overview.js";
import { showFailure, showStatus } from "./status.js";

/**
 * @typedef {object} Page
 * @property {string} title
 * @property {HTMLElement[]} elements
 * @property {(overview: import("./api.js").Overview, signal: AbortSignal) => unknown} update
 */

const pollMilliseconds = 1000;
const patienceMilliseconds = 5000;

const totals = new History();
// It lives on behind other pages, with its filter, order and charts.
const home = overviewPage(totals);
let page = home;
let timer = 0;
let turn = 0;

/** Updates the page now and from now on. It takes over from any earlier call. */
async function poll() {
  const mine = ++turn;
  clearTimeout(timer);
  if (document.hidden) return;
  const signal = AbortSignal.timeout(patienceMilliseconds);
  try {
    const overview = await call("GET overview", {}, signal);
    if (mine !== turn) return;
    showStatus(overview);
    if (showCluster(overview.cluster, page === home)) {
      totals.add(overview.time, overview.totals);
      await page.update(overview, signal);
    }
  } catch (error) {
    if (mine !== turn) return;
    showFailure(error);
    if (statusOf(error) === 401) return; // another try would only be another failed login
  }
  if (mine === turn) timer = setTimeout(poll, pollMilliseconds);
}

/** @param {string} path @param {string | null} name */
function pageAt(path, name) {
  if (path === "#/destination" && name) return destinationPage(name);
  if (path === "#/dead") return deadLettersPage(name || "queue://DLQ");
  if (path === "#/connections") return connectionsPage();
  return home;
}

function navigate() {
  const [path, query] = location.hash.split("?");
  page = pageAt(path, new URLSearchParams(query).get("name"));
  document.title = `${page.title} · Spillway`;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === (page === home ? "#/" : path) ? "page" : null;
  }
  byId("view").replaceChildren(...page.elements);
  poll();
}

addEventListener("hashchange", () => {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  navigate();
  byId("view").focus({ preventScroll: true });
  scrollTo(0, 0);
});
document.addEventListener("visibilitychange", poll);
navigate();
