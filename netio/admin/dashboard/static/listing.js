// A table of which the broker sends one page at a time.

import { reasonOf, statusOf } from "./api.js";
import { button, card, el, setNotice, setText } from "./dom.js";
import { count } from "./format.js";

/** @template Row @typedef {{rows: Row[], total?: number, more?: boolean, whenEmpty: string}} Page */

const pageSize = 50;

/**
 * @template Row
 * @param {string} title
 * @param {import("./dom.js").Child[]} tools
 * @param {ReturnType<typeof import("./table.js").table<Row>>} rows
 * @param {(range: import("./api.js").Query, signal: AbortSignal) => Promise<Page<Row>>} fetchPage
 */
export function listing(title, tools, rows, fetchPage) {
  // Where each page up to this one starts: a page of large messages is shorter than pageSize.
  let offsets = [0];
  /** @type {number | undefined} */
  let nextOffset;
  /** @type {AbortController | undefined} */
  let loading;

  const problem = el("p", { class: "notice bad", role: "alert", hidden: "" });
  const range = el("span");
  const previous = button("Previous", () => offsets.length > 1 && turnTo(offsets.slice(0, -1)));
  const next = button("Next", () => nextOffset !== undefined && turnTo([...offsets, nextOffset]));
  const footer = el("footer", { hidden: "" }, range, previous, next);

  /** @param {number[]} starts */
  function turnTo(starts) {
    offsets = starts;
    nextOffset = undefined;
    return load(true);
  }

  /** @param {boolean} asked by the reader, rather than by the clock @returns {Promise<void>} */
  async function load(asked) {
    loading?.abort();
    const { signal } = loading = new AbortController();
    const offset = offsets[offsets.length - 1];
    try {
      const page = await fetchPage({ offset: String(offset), limit: String(pageSize) }, signal);
      if (signal.aborted) return;
      if (page.rows.length === 0 && offset > 0) return turnTo([0]);
      const end = offset + page.rows.length;
      nextOffset = (page.more ?? end < (page.total ?? 0)) ? end : undefined;
      rows.show(page.rows, page.whenEmpty, asked);
      setNotice(problem, "");
      setText(range, `${count(offset + 1)}–${count(end)}${page.total === undefined ? "" : ` of ${count(page.total)}`}`);
      footer.hidden = offset === 0 && nextOffset === undefined;
      // Not "disabled", which would drop the focus on reaching the last page.
      previous.ariaDisabled = String(offset === 0);
      next.ariaDisabled = String(nextOffset === undefined);
    } catch (error) {
      if (signal.aborted) return;
      setNotice(problem, reasonOf(error));
      if (statusOf(error) === 0) return; // the last rows are better than none
      rows.show([], "", true);
      footer.hidden = true;
    } finally {
      if (!signal.aborted) loading = undefined;
    }
  }

  return {
    element: card(title, tools, problem, rows.element, footer),
    poll() { if (!loading) load(false); },
    reload: () => load(true),
    rewind: () => turnTo([0]),
  };
}
