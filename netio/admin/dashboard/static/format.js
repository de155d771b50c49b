// Numbers and times as an operator reads them.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const dateAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

/** Stands for a figure that is not known or does not apply. */
export const none = "–";

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n */
export const compact = (n) => short.format(n);

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} perSecond */
export function rate(perSecond) {
  return perSecond >= 0.05 && perSecond < 9.95 ? perSecond.toFixed(1) : count(perSecond);
}

/** @param {number | undefined} perSecond */
export function change(perSecond) {
  if (perSecond === undefined) return none;
  return perSecond === 0 ? "0" : `${perSecond < 0 ? "−" : "+"}${rate(Math.abs(perSecond))}`;
}

/** @param {number} n */
export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  const scaled = n / 1024 ** power;
  return `${Number(scaled.toFixed(scaled < 100 ? 1 : 0))} ${units[power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  const s = Math.round(seconds);
  if (s < 1) return "<1 s";
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min ${s % 60} s`;
  if (s < 86400) return `${Math.floor(s / 3600)} h ${Math.floor(s / 60) % 60} min`;
  return `${count(Math.floor(s / 86400))} d ${Math.floor(s / 3600) % 24} h`;
}

/** @param {number} milliseconds since 1970 */
export const clock = (milliseconds) => timeOfDay.format(milliseconds);

/** A sender chooses a message's times, so one may be no date at all. @param {string | undefined} text */
export function moment(text) {
  const time = Date.parse(text ?? "");
  return Number.isNaN(time) ? text ?? none : dateAndTime.format(time);
}
