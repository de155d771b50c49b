// Links between the dashboard's pages.

import { el } from "./dom.js";

/** @param {"destination" | "dead"} page @param {string} name */
export const pageURL = (page, name) => `#/${page}?${new URLSearchParams({ name })}`;

/** A destination's name, leading to its page. @param {string} name such as queue://orders */
export function destinationLink(name) {
  const [, kind = "", bare = name] = /^([a-z-]+):\/\/(.*)$/s.exec(name) ?? [];
  return [el("span", { class: "kind" }, kind), el("a", { href: pageURL("destination", name), title: name }, bare)];
}
