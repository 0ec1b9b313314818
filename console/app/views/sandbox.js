// One sandbox: its actions, and the tabs below them.
/** @import { Sandbox } from "../api/types.d.ts" */
/** @import { Child } from "../ui/dom.js" */
/** @import { IconName } from "../ui/icons.js" */
import { get, hasStatus, url } from "../api/client.js";
import { h, update, visible } from "../ui/dom.js";
import { nameOf } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { live } from "../ui/live.js";
import { menuButton } from "../ui/menu.js";
import { button, clipped, empty, itemHead, notice, stateBadge } from "../ui/parts.js";
import { currentPlace, sandboxHref, setTitle } from "../ui/place.js";
import { successiveSignals } from "../ui/refresh.js";
import { actionsOf, wakeAction } from "./actions.js";
import { checkpointsTab } from "./checkpoints.js";
import { networkTab } from "./egress.js";
import { filesTab } from "./files.js";
import { overviewTab } from "./overview.js";
import { terminalTab } from "./terminal.js";

/** @typedef {(signal: AbortSignal, current: () => Sandbox) => Child} Tab */

/** @type {{path: string, title: string, icon: IconName, content: Tab, needsGuest?: boolean}[]} */
const TABS = [
  { path: "", title: "Overview", icon: "pulse", content: overviewTab },
  { path: "terminal", title: "Terminal", icon: "terminal", content: terminalTab, needsGuest: true },
  { path: "files", title: "Files", icon: "folder", content: filesTab, needsGuest: true },
  { path: "checkpoints", title: "Checkpoints and forks", icon: "fork", content: checkpointsTab },
  { path: "network", title: "Network", icon: "globe", content: networkTab },
];

const currentTab = () => TABS.find(({ path }) => path === currentPlace().tab) ?? TABS[0];

/** @param {Sandbox} sandbox */
function head(sandbox) {
  const actions = actionsOf(sandbox);
  const failure = sandbox.conditions.find(({ condition_type }) => condition_type === "ready")?.message;
  const tab = (/** @type {typeof TABS[0]} */ each) =>
    h(
      "a",
      { href: sandboxHref(sandbox.id, each.path), "aria-current": each === currentTab() && "page" },
      icon(each.icon),
      each.title,
    );
  return [
    itemHead(
      "#/sandboxes",
      "Sandboxes",
      [h("h1", {}, clipped(nameOf(sandbox))), stateBadge(sandbox.state)],
      actions
        .filter(({ isDestructive }) => !isDestructive)
        .map((action) => button(action.label, action.run, { icon: action.icon })),
      menuButton(
        nameOf(sandbox),
        actions.filter(({ isDestructive }) => isDestructive),
      ),
    ),
    sandbox.state === "failed" && notice("bad", `Its VM has ended: ${failure}`),
    h("nav", { class: "tabs", "aria-label": "Sandbox" }, TABS.map(tab)),
  ];
}

/** Looking at a sandbox never wakes it. @param {Sandbox} sandbox */
function atRest(sandbox) {
  const wake = wakeAction(sandbox);
  const offer = wake && button(`${wake.label} it`, wake.run, { icon: wake.icon, kind: "primary" });
  const verb = sandbox.state === "failed" ? "has" : "is";
  return empty(
    "moon",
    `This sandbox ${verb} ${sandbox.state}`,
    "Its terminal and its files are within reach while it runs.",
    offer,
  );
}

/** @type {import("./frame.js").Page} */
export function sandboxPage({ signal, id }) {
  const nextSignal = successiveSignals(signal);
  const panel = h("div", { class: "stack panel" });
  /** @type {Sandbox} */
  let latest;
  /** @type {Tab | null} */
  let shown = null;

  function clearPanel() {
    nextSignal();
    shown = null;
    panel.replaceChildren();
  }

  function showTab() {
    const { content, needsGuest } = currentTab();
    // A checkpoint shows as "suspending" for a moment, and must not close the terminal.
    const isReachable = latest.state === "running" || (shown === content && latest.state === "suspending");
    if (needsGuest && !isReachable) {
      if (shown) clearPanel();
      update(panel, atRest(latest));
    } else if (shown !== content) {
      shown = content;
      panel.replaceChildren(
        h(
          "div",
          { class: "stack panel" },
          content(nextSignal(), () => latest),
        ),
      );
    }
  }

  const top = live(
    signal,
    () => get(url`/v1/sandboxes/${id}`),
    (/** @type {Sandbox} */ sandbox) => {
      latest = sandbox;
      setTitle(visible(nameOf(sandbox)));
      showTab();
      return head(sandbox);
    },
    { onFailure: (error) => hasStatus(error, 404) && clearPanel() },
  );
  addEventListener("hashchange", top.redraw, { signal });
  return [top.element, panel];
}
