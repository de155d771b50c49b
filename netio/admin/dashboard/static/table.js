// A table whose rows change in place, so that an update costs the reader neither focus nor selection.

import { button, el, hasSelection, setNotice, setText } from "./dom.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {"number" | "wide" | "widest"} [style]
 * @property {string} [sort] what the API calls it
 * @property {(row: Row) => string} [text] is asked at every update
 * @property {(row: Row) => string} [tone] is the class of that text
 * @property {(row: Row) => import("./dom.js").Child[]} [controls] is asked once, in place of text
 */

/** Rows keep their places this long after the pointer moves, so that a click lands where it was aimed. */
const aimMilliseconds = 2000;

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {(row: Row, index: number) => string} keyOf
 * @param {(sort: string) => void} [onSort]
 */
export function table(columns, keyOf, onSort) {
  const heads = columns.map(({ title, style = "", sort }) =>
    el("th", { scope: "col", class: style }, sort && onSort ? button(title, () => onSort(sort)) : title));
  const body = el("tbody");
  const grid = el("table", { hidden: "" }, el("thead", {}, el("tr", {}, ...heads)), body);
  const empty = el("p", { class: "empty", hidden: "" });
  const element = el("div", { class: "scroll", tabindex: "-1" }, grid, empty);
  /** @type {Map<string, HTMLTableRowElement>} */
  const lines = new Map();
  let aimedAt = -Infinity;
  body.addEventListener("pointermove", (event) => { aimedAt = event.timeStamp; });

  /** @param {Row} row */
  const newLine = (row) => el("tr", {}, ...columns.map((c) => el("td", { class: c.style ?? "" }, ...c.controls?.(row) ?? [])));

  /** @param {HTMLTableRowElement} line @param {Row} row */
  function fill(line, row) {
    columns.forEach(({ text, tone, style = "" }, i) => {
      if (!text) return;
      const cell = line.cells[i];
      const value = text(row);
      setText(cell, value);
      if (style !== "number") cell.title = value;
      if (tone) cell.className = `${style} ${tone(row)}`;
    });
  }

  /** Moving an element drops its focus, so the others move around that row. @param {HTMLElement[]} order */
  function arrange(order) {
    let next = body.firstElementChild;
    for (const line of order) {
      if (line === next || line.contains(document.activeElement)) next = line.nextElementSibling;
      else body.insertBefore(line, next);
    }
  }

  return {
    element,

    /** @param {string} sort @param {boolean} descending */
    markSorted(sort, descending) {
      heads.forEach((head, i) => { head.ariaSort = columns[i].sort !== sort ? null : descending ? "descending" : "ascending"; });
    },

    /**
     * @param {Row[]} rows
     * @param {string} whenEmpty
     * @param {boolean} [asked] says that the reader asked for other rows, so none need be spared
     */
    show(rows, whenEmpty, asked = false) {
      const held = !asked && (hasSelection(body) || performance.now() - aimedAt < aimMilliseconds);
      /** @type {Map<string, Row>} */
      const wanted = new Map();
      rows.forEach((row, i) => {
        const key = keyOf(row, i);
        wanted.set(wanted.has(key) ? `${i} ${key}` : key, row);
      });
      for (const [key, line] of lines) {
        const gone = !wanted.has(key);
        const focused = line.contains(document.activeElement);
        line.classList.toggle("gone", gone);
        if (!gone || held || (focused && !asked)) continue;
        if (focused) element.focus({ preventScroll: true });
        line.remove();
        lines.delete(key);
      }
      const order = [];
      for (const [key, row] of wanted) {
        if (held && !lines.has(key)) continue;
        const line = lines.get(key) ?? newLine(row);
        lines.set(key, line);
        fill(line, row);
        order.push(line);
      }
      if (!held) arrange(order);
      grid.hidden = lines.size === 0;
      setNotice(empty, lines.size === 0 ? whenEmpty : "");
    },
  };
}
