// The small pieces that every page is made of.
/** @import { Child, Properties } from "./dom.js" */
/** @import { IconName } from "./icons.js" */
import { h, visible } from "./dom.js";
import { capital, sentence } from "./format.js";
import { icon } from "./icons.js";
import { attempt } from "./toast.js";

/** @typedef {"good" | "bad" | "warn" | "info" | "busy" | "plain"} Tone */

/** @type {Record<string, Tone>} */
const STATE_TONES = {
  running: "good",
  succeeded: "good",
  paused: "warn",
  suspended: "info",
  stopped: "plain",
  canceled: "plain",
  failed: "bad",
};

/**
 * @param {string} label @param {() => unknown} onclick
 * @param {{icon?: IconName, kind?: string} & Properties} [options]
 */
export const button = (label, onclick, { icon: name, kind = "", ...rest } = {}) =>
  h("button", { type: "button", class: `button ${kind}`, onclick, ...rest }, name && icon(name), label);

/** @param {IconName} name @param {string} label @param {(event: MouseEvent) => unknown} onclick @param {Properties} [rest] */
export const iconButton = (name, label, onclick, rest) =>
  h(
    "button",
    { type: "button", class: "button bare", "aria-label": label, title: visible(label), onclick, ...rest },
    icon(name),
  );

/** @param {string} text @param {string} what */
export const copyButton = (text, what) =>
  iconButton("copy", `Copy ${what}`, () =>
    attempt(`Copied ${what}`, async () => {
      if (!isSecureContext) throw new Error("this browser copies only over HTTPS; select the text instead");
      await navigator.clipboard.writeText(text);
    }),
  );

/** @param {string} text @param {Tone} tone */
export const badge = (text, tone) => h("span", { class: `badge ${tone}` }, text);

/** Any state that is not listed lies between two others. @param {string} state */
export const stateBadge = (state) => badge(capital(state), STATE_TONES[state] ?? "busy");

/** @param {string[]} texts */
export const chips = (texts) =>
  h(
    "span",
    { class: "chips" },
    texts.map((text) => h("code", { class: "chip" }, text)),
  );

/** @param {...Child} children */
export const muted = (...children) => h("span", { class: "muted" }, ...children);

/** Someone else's text, cut to the room that there is. @param {string} text @param {string} [kind] */
export const clipped = (text, kind = "") => h("bdi", { class: `clipped ${kind}`, title: visible(text) }, text);

/** @param {...Child} children */
export const row = (...children) => h("div", { class: "row" }, ...children);

/** @param {string} title @param {string} lead @param {...Child} actions */
export const pageHead = (title, lead, ...actions) =>
  h(
    "header",
    { class: "page-head" },
    h("div", {}, h("h1", {}, title), h("p", { class: "muted" }, lead)),
    row(...actions),
  );

/** @param {string} href @param {string} parent @param {Child} title @param {...Child} actions */
export const itemHead = (href, parent, title, ...actions) =>
  h(
    "header",
    { class: "page-head item" },
    h("div", { class: "row title" }, h("a", { href, class: "muted" }, parent), muted("/"), title),
    row(...actions),
  );

/** @param {string} title @param {Child} aside @param {...Child} children */
export const card = (title, aside, ...children) =>
  h("section", { class: "card", "aria-label": title }, h("header", {}, h("h2", {}, title), row(aside)), ...children);

/** @param {IconName} name @param {string} title @param {Child} text @param {...Child} more */
export const empty = (name, title, text, ...more) =>
  h("div", { class: "empty" }, icon(name), h("h3", {}, title), h("p", {}, text), ...more);

/** @param {string} command */
export const commandLine = (command) =>
  h("div", { class: "command" }, h("code", {}, command), copyButton(command, "the command"));

/** @param {Tone} tone @param {...Child} children */
export const notice = (tone, ...children) =>
  h(
    "div",
    { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "status", "data-key": "notice" },
    icon("alert"),
    h("span", {}, ...children),
  );

/** @param {unknown} error */
export const errorNotice = (error) => notice("bad", sentence(error));

/** @param {[string, Child][]} pairs those with no value are left out */
export const facts = (pairs) =>
  h(
    "dl",
    { class: "facts" },
    pairs.filter(([, value]) => value).map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );

/** "/" leads here. @param {string} label @param {() => void} oninput */
export function filterBox(label, oninput) {
  const input = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    "aria-keyshortcuts": "/",
    oninput,
  });
  return {
    element: h("label", { class: "filter" }, icon("search"), input, h("kbd", {}, "/")),
    clear: () => (input.value = ""),
    /** @param {...(string | null | undefined)} texts */
    matches: (...texts) => texts.join(" ").toLowerCase().includes(input.value.trim().toLowerCase()),
  };
}

/**
 * One choice of a few. Radio buttons bring the arrow keys with them.
 * @param {string} label @param {[string, Child][]} choices @param {(value: string) => void} onChoice
 * @param {string} [chosen]
 */
export const segments = (label, choices, onChoice, chosen = choices[0][0]) =>
  h(
    "div",
    { class: "segments", role: "radiogroup", "aria-label": label },
    choices.map(([value, text]) =>
      h(
        "label",
        {},
        h("input", { type: "radio", name: label, checked: value === chosen, onchange: () => onChoice(value) }),
        text,
      ),
    ),
  );

/** For those who cannot see the icon or the column. @param {string} text */
export const unseen = (text) => h("span", { class: "unseen" }, text);

/**
 * @template T
 * @typedef {[title: string, cell: (item: T) => Child, classes?: string]} Column
 */

/**
 * The class `wide` takes the spare room, `minor` goes on a narrow screen, and `actions` is last.
 * @template T
 * @param {string} label @param {T[]} items @param {(item: T) => string} keyOf
 * @param {(Column<T> | false)[]} offered
 */
export function table(label, items, keyOf, offered) {
  const columns = offered.filter((column) => column !== false);
  const titles = columns.map(([title, , classes]) =>
    h("th", { scope: "col", class: classes }, classes === "actions" ? unseen(title) : title),
  );
  const rows = items.map((item) =>
    h(
      "tr",
      { "data-key": keyOf(item) },
      columns.map(([, cell, classes]) => h("td", { class: classes }, cell(item))),
    ),
  );
  return h(
    "div",
    { class: "table", "data-key": "table" },
    h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, rows)),
  );
}
