// Where in the console the user is. That is the address's fragment, as in #/sandboxes/ID/files?path=/tmp.
import { url } from "../api/client.js";

export function currentPlace() {
  const [path, query] = location.hash.split(/\?(.*)/s);
  const [, section, id = "", tab = ""] = path.split("/");
  return { section: section || "sandboxes", id, tab, query: new URLSearchParams(query) };
}

/** @param {string} id @param {string} [tab] */
export const sandboxHref = (id, tab) => url`#/sandboxes/${id}` + (tab ? `/${tab}` : "");

/** @param {string} href */
export const go = (href) => location.assign(href);

/** @param {string} title */
export function setTitle(title) {
  document.title = `${title} · Airlock`;
}
