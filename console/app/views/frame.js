// What surrounds every page: the navigation, the choice of page, and the keyboard's shortcuts.
/** @import { Caller } from "../api/types.d.ts" */
/** @import { IconName } from "../ui/icons.js" */
import { showDialog } from "../ui/dialog.js";
import { h, update } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { button, clipped, empty, facts, iconButton, muted, row } from "../ui/parts.js";
import { currentPlace, go, setTitle } from "../ui/place.js";
import { successiveSignals } from "../ui/refresh.js";
import { themeSwitch } from "../ui/theme.js";
import { buildPage } from "./build.js";
import { checkpointsPage } from "./checkpoints.js";
import { egressPage } from "./egress.js";
import { keysPage } from "./keys.js";
import { poolsPage } from "./pools.js";
import { sandboxPage } from "./sandbox.js";
import { sandboxesPage } from "./sandboxes.js";
import { secretsPage } from "./secrets.js";
import { templatePage, templatesPage } from "./templates.js";

/** @typedef {{signal: AbortSignal, caller: Caller, id: string}} Context */
/** @typedef {(context: Context) => import("../ui/dom.js").Child} Page */

/**
 * @typedef {object} Section
 * @property {string} title
 * @property {IconName} icon
 * @property {string} key follows "g"
 * @property {Page} page
 * @property {Page} [itemPage]
 * @property {boolean} [isForAdmins]
 */

/** @type {Section[]} */
const SECTIONS = [
  { title: "Sandboxes", icon: "box", key: "s", page: sandboxesPage, itemPage: sandboxPage },
  { title: "Network", icon: "globe", key: "n", page: egressPage },
  { title: "Checkpoints", icon: "flag", key: "c", page: checkpointsPage },
  { title: "Templates", icon: "layers", key: "t", page: templatesPage, itemPage: templatePage },
  { title: "Pools", icon: "bolt", key: "p", page: poolsPage, isForAdmins: true },
  { title: "Secrets", icon: "lock", key: "e", page: secretsPage },
  { title: "Keys", icon: "key", key: "k", page: keysPage, isForAdmins: true },
];

/** @param {Section} section */
const hrefOf = (section) => `#/${section.title.toLowerCase()}`;

/** @param {string} name */
const sectionNamed = (name) =>
  SECTIONS.find(({ title }) => title.toLowerCase() === (name === "builds" ? "templates" : name));

/** @param {string} name @param {Context} context */
function pageAt(name, context) {
  const section = sectionNamed(name);
  const page = name === "builds" ? buildPage : context.id ? section?.itemPage : section?.page;
  if (!section || !page || !/^(\w[\w.-]*)?$/.test(context.id))
    return empty(
      "search",
      "No such page",
      "The address may have a typing error.",
      h("a", { href: "#/" }, "Go to the sandboxes"),
    );
  if (section.isForAdmins && !context.caller.key.admin)
    return empty("key", `${section.title} need an admin key`, "Sign in with one to see this page.");
  return page(context);
}

/** @param {Section[]} sections */
function showShortcuts(sections) {
  /** @param {...string} names */
  const keys = (...names) => row(names.map((name) => h("kbd", {}, name)));
  showDialog(
    "Keyboard shortcuts",
    facts([
      ...sections.map(({ title, key }) => /** @type {[string, Node]} */ ([`Go to ${title}`, keys("g", key)])),
      ["Filter the list", keys("/")],
      ["Leave the terminal", keys("Shift", "F6")],
      ["Show this", keys("?")],
    ]),
    "shortcuts",
  );
}

/** @param {Section[]} sections @param {AbortSignal} signal */
function listenForShortcuts(sections, signal) {
  let previous = "";
  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const isTyping = /** @type {Element} */ (event.target).closest(
      "input:not([type=radio]), textarea, select, dialog, .menu",
    );
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    const section = previous === "g" && sections.find(({ key }) => key === event.key);
    previous = event.key;
    if (section) go(hrefOf(section));
    else if (event.key === "?") showShortcuts(sections);
    else if (event.key === "/") /** @type {HTMLElement | null} */ (document.querySelector(".filter input"))?.focus();
    else return;
    event.preventDefault();
  }
  document.addEventListener("keydown", onkeydown, { signal });
}

/** @param {Caller} caller @param {() => void} signOut @param {Section[]} sections */
const footer = ({ key, server }, signOut, sections) =>
  h(
    "footer",
    {},
    server.isolation === "emulated" &&
      h(
        "p",
        { class: "caution" },
        h("strong", {}, "Emulated CPU"),
        "For development and CI. It is no security boundary.",
      ),
    h(
      "div",
      { class: "row spread" },
      themeSwitch(),
      button("?", () => showShortcuts(sections), {
        kind: "bare",
        "aria-label": "Keyboard shortcuts",
        title: "Keyboard shortcuts",
      }),
    ),
    h(
      "div",
      { class: "row spread account" },
      h("div", {}, clipped(key.tenant), muted(clipped(`${key.name || key.hint} · v${server.version}`))),
      iconButton("leave", "Sign out", signOut),
    ),
  );

/** @param {AbortSignal} signal @param {Caller} caller @param {() => void} signOut */
export function frame(signal, caller, signOut) {
  const sections = SECTIONS.filter((section) => caller.key.admin || !section.isForAdmins);
  const nextSignal = successiveSignals(signal);
  const navigation = h("nav", { "aria-label": "Main" });
  const main = h("main", { tabindex: -1 });
  let shown = "";

  // What follows the id is the page's own business.
  function show() {
    const { section: name, id } = currentPlace();
    const current = sectionNamed(name);
    if (shown === `${name}/${id}`) return;
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    update(
      navigation,
      sections.map((section) =>
        h(
          "a",
          { href: hrefOf(section), "aria-current": section === current && "page" },
          icon(section.icon),
          section.title,
        ),
      ),
    );
    setTitle(current?.title ?? "Not found");
    main.replaceChildren(h("div", { class: "stack page" }, pageAt(name, { signal: nextSignal(), caller, id })));
    if (shown) main.focus();
    scrollTo(0, 0);
    shown = `${name}/${id}`;
  }

  addEventListener("hashchange", show, { signal });
  listenForShortcuts(sections, signal);
  show();
  return h(
    "div",
    { class: "frame" },
    button("Skip to the page", () => main.focus(), { kind: "primary skip" }),
    h(
      "aside",
      {},
      h(
        "a",
        { class: "brand", href: "#/" },
        h("img", { src: "/console/icon.svg", alt: "", width: 26, height: 26 }),
        "Airlock",
      ),
      navigation,
      footer(caller, signOut, sections),
    ),
    main,
  );
}
