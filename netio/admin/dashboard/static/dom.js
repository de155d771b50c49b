// Builds and updates elements. Strings only ever become text nodes or attribute values.

/** @typedef {Node | string} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} [attributes]
 * @param {Child[]} children
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** @param {string} id of an element of index.html */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} label @param {() => unknown} press @param {string} [style] */
export function button(label, press, style = "") {
  const element = el("button", { type: "button", class: style }, label);
  element.addEventListener("click", press);
  return element;
}

/** A titled panel. @param {string} title @param {Child[]} tools @param {Child[]} content */
export function card(title, tools, ...content) {
  return el("section", { class: "card", "aria-label": title }, el("header", {}, el("h2", {}, title), ...tools), ...content);
}

/** Reports whether the reader has selected text in node. @param {Node} node */
export function hasSelection(node) {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

/** Changes text, unless it is the same or the reader is about to copy it. @param {Element} element @param {string} text */
export function setText(element, text) {
  if (element.textContent !== text && !hasSelection(element)) element.textContent = text;
}

/** Shows text, or hides the element if there is none. @param {HTMLElement} element @param {string} text */
export function setNotice(element, text) {
  element.hidden = text === "";
  setText(element, text);
}

/**
 * Asks before something that cannot be undone. Cancel has the focus, so a stray Enter does no harm.
 * @param {string} question @param {string} consequence @param {string} verb
 * @returns {Promise<boolean>}
 */
export function confirmed(question, consequence, verb) {
  /** @type {HTMLDialogElement} */
  const dialog = el("dialog", { "aria-labelledby": "question" },
    el("h2", { id: "question" }, question),
    el("p", {}, consequence),
    el("footer", {}, button("Cancel", () => dialog.close()), button(verb, () => dialog.close("yes"), "danger solid")));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue === "yes");
  }));
}
