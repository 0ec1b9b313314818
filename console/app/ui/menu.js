// The menu behind a "more" button.
/** @import { IconName } from "./icons.js" */
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { iconButton } from "./parts.js";

const GAP = 4;

/** @typedef {{label: string, icon: IconName, run: () => unknown, isDestructive?: boolean}} Action */

/** @param {HTMLElement} anchor @param {Action[]} actions */
function showMenu(anchor, actions) {
  const close = () => {
    menu.hidePopover();
    anchor.focus();
  };
  const items = actions.map((action) =>
    h(
      "button",
      {
        role: "menuitem",
        tabindex: -1,
        class: action.isDestructive && "destructive",
        onclick() {
          close();
          action.run();
        },
      },
      icon(action.icon),
      action.label,
    ),
  );
  const menu = h("div", { class: "menu", role: "menu", popover: "auto", onkeydown, ontoggle }, items);

  /** @param {ToggleEvent} event */
  function ontoggle(event) {
    if (event.newState === "closed") menu.remove();
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const at = items.findIndex((item) => item === document.activeElement);
    const next = { ArrowDown: (at + 1) % items.length, ArrowUp: at - 1, Home: 0, End: -1 }[event.key];
    if (event.key === "Tab" || event.key === "Escape") close();
    if (next === undefined) return;
    event.preventDefault();
    items.at(next)?.focus();
  }

  document.body.append(menu);
  menu.showPopover();
  const { top, right, bottom } = anchor.getBoundingClientRect();
  const fitsBelow = bottom + GAP + menu.offsetHeight < innerHeight;
  menu.style.top = `${scrollY + (fitsBelow ? bottom + GAP : top - GAP - menu.offsetHeight)}px`;
  menu.style.left = `${Math.max(GAP, right - menu.offsetWidth)}px`;
  items[0].focus();
}

/** @param {string} subject @param {(Action | false)[]} actions */
export const menuButton = (subject, actions) =>
  iconButton(
    "more",
    `Actions for ${subject}`,
    (event) =>
      showMenu(
        /** @type {HTMLElement} */ (event.currentTarget),
        actions.filter((action) => action !== false),
      ),
    { "aria-haspopup": "menu" },
  );
