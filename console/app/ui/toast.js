// Short reports in a corner. A success leaves by itself, and a failure stays until it is dismissed.
import { h } from "./dom.js";
import { sentence } from "./format.js";
import { icon } from "./icons.js";
import { refreshAll } from "./refresh.js";

const SHOWN_MS = 4000;
const TOASTS_MAX = 4;

/** @param {string} text @param {"good" | "bad"} tone */
export function toast(text, tone = "good") {
  const shelf = /** @type {HTMLElement} */ (document.getElementById("toasts"));
  /** @type {HTMLElement} */
  const element = h(
    "div",
    { class: `toast ${tone}`, role: tone === "bad" && "alert" },
    icon(tone === "good" ? "check" : "alert"),
    h("span", {}, text),
    h("button", { class: "button bare", "aria-label": "Dismiss", onclick: () => element.remove() }, icon("close")),
  );
  shelf.append(element);
  if (shelf.childElementCount > TOASTS_MAX) shelf.firstElementChild?.remove();
  if (tone === "good") setTimeout(() => element.remove(), SHOWN_MS);
}

/** Does something, and says how it went. @param {string} success @param {() => Promise<unknown>} work */
export async function attempt(success, work) {
  try {
    await work();
    if (success) toast(success);
  } catch (error) {
    toast(sentence(error), "bad");
  }
  refreshAll();
}
