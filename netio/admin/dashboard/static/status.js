// Says how the broker is, at the top of every page.

import { reasonOf, statusOf } from "./api.js";
import { byId, setNotice, setText } from "./dom.js";
import { clock, duration, moment, plural } from "./format.js";

const restartNoticeMilliseconds = 60_000;

/** @type {Record<string, string>} */
const faults = { recovering: "Recovering", stopping: "Stopping", disk_full: "Disk full", storage_fault: "Storage fault" };

/** @type {string | undefined} */
let started;
/** @type {number | undefined} */
let answeredAt;
let restartSeenAt = -Infinity;

/** @param {string} state @param {string} trouble @param {boolean} stale */
function show(state, trouble, stale) {
  setText(byId("state"), state);
  byId("state").classList.toggle("bad", trouble !== "");
  setNotice(byId("trouble"), trouble);
  byId("view").classList.toggle("stale", stale);
}

/** @param {import("./api.js").Overview} overview */
export function showStatus(overview) {
  answeredAt = Date.now();
  const { status, detail = "" } = overview.health;
  const fault = faults[status] ?? status;
  if (status === "ok") show("Live", "", false);
  else show(fault, `${fault}: ${detail}`, false);

  if (started !== undefined && started !== overview.started) restartSeenAt = answeredAt;
  started = overview.started;
  setNotice(byId("restart"), answeredAt - restartSeenAt < restartNoticeMilliseconds
    ? `The broker restarted at ${moment(started)}. Its counters began again from zero.` : "");

  const uptime = duration((Date.parse(overview.time) - Date.parse(started)) / 1000);
  const facts = [overview.user, plural(overview.connections, "connection"), `up ${uptime}`];
  setText(byId("about"), facts.filter(Boolean).join(" · "));
  byId("about").title = `Spillway ${overview.version}`;
}

/** @param {unknown} error from asking for the overview */
export function showFailure(error) {
  const age = answeredAt === undefined ? "" : ` These figures are from ${clock(answeredAt)}.`;
  if (statusOf(error) === 401) show("Logged out", `The broker refused your login. Reload the page to log in again.${age}`, true);
  else show(statusOf(error) === 0 ? "Offline" : "Unavailable", `${reasonOf(error).replace(/\.?$/, ".")} Trying again.${age}`, true);
}
