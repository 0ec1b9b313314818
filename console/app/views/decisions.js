// The live list of what gateways have allowed and denied.
/** @import { Group } from "../api/decision_feed.js" */
/** @import { Decision, Sandbox } from "../api/types.d.ts" */
/** @import { Child } from "../ui/dom.js" */
/** @import { Column, Tone } from "../ui/parts.js" */
import { followDecisions } from "../api/decision_feed.js";
import { rulesToAdmit } from "../api/policy.js";
import { h, update } from "../ui/dom.js";
import { follow, throttled } from "../ui/follow.js";
import { clock, nameOf, sentence } from "../ui/format.js";
import { loading } from "../ui/live.js";
import { badge, button, clipped, empty, filterBox, muted, notice, row, segments, table } from "../ui/parts.js";
import { repeat, successiveSignals } from "../ui/refresh.js";
import { showAdmitForm, wasAdmitted } from "./policy.js";
import { sandboxesById, sandboxLink } from "./sandboxes.js";

const RECENT_MAX = 5;
const NAMES_EVERY_MS = 3000;
const USUAL_PORTS = /** @type {Record<string, number>} */ ({ dns: 53, http: 80, https: 443, tls: 443 });

/** @type {Record<string, [string, Tone]>} */
const ACTIONS = {
  allow: ["Allowed", "good"],
  deny: ["Denied", "bad"],
  inject: ["Injected", "info"],
  scrub: ["Scrubbed", "warn"],
  dropped: ["Not logged", "plain"],
};

/** @param {Decision} decision */
function destination({ protocol = "", host, port, method, path }) {
  if (!host) return muted("Too many events at once");
  const request = method ? `${method} ${path ?? ""}` : protocol === "dns" ? "DNS lookup" : protocol.toUpperCase();
  const place = port && port !== USUAL_PORTS[protocol] ? `${host}:${port}` : host;
  return h(
    "div",
    { class: "subject" },
    clipped(place),
    h("small", {}, clipped(protocol === "http" ? `${request} · plain HTTP` : request)),
  );
}

/** @param {Decision} decision @param {() => void} onAdmitted @param {Sandbox} [sandbox] */
function offer(decision, onAdmitted, sandbox) {
  if (rulesToAdmit(decision).length === 0) return null;
  if (wasAdmitted(decision)) return muted("Now allowed");
  return button("Allow", () => showAdmitForm(decision, onAdmitted, sandbox && nameOf(sandbox)), {
    kind: "small",
    "aria-label": `Allow ${decision.host}`,
  });
}

/** @type {Column<Group>} */
const TIME = [
  "Time",
  ({ latest }) =>
    h("time", { datetime: latest.time, title: new Date(latest.time).toLocaleString() }, clock(latest.time)),
  "minor",
];
/** @type {Column<Group>} */
const DECISION = [
  "Decision",
  ({ latest, repeats }) =>
    row(badge(...(ACTIONS[latest.action] ?? [latest.action, "plain"])), repeats > 1 && muted(`×${repeats}`)),
];
/** @type {Column<Group>} */
const DESTINATION = ["Destination", ({ latest }) => destination(latest), "wide"];

/**
 * @param {AbortSignal} signal @param {Record<string, string>} filters
 * @param {(groups: Group[]) => Child} draw
 */
function feed(signal, filters, draw) {
  const element = h("div", { class: "stack" }, loading());
  /** @type {(() => Group[]) | null} */
  let groups = null;
  /** @type {unknown} */
  let error = null;
  const redraw = () => {
    if (groups || error)
      update(element, error !== null && notice("warn", sentence(error), " Trying again."), groups && draw(groups()));
  };
  const drawSoon = throttled(redraw);
  follow(
    signal,
    (own) =>
      followDecisions(filters, own, (latest) => {
        [groups, error] = [latest, null];
        drawSoon();
      }),
    (caught) => {
      error = caught;
      drawSoon();
    },
  );
  return { element, redraw };
}

const nothingYet = () =>
  empty(
    "globe",
    "No traffic yet",
    "Lookups, connections and requests appear here as they happen. A sandbox with no network policy makes none.",
  );

/** @param {AbortSignal} signal @param {string} sandboxId */
export function recentDecisions(signal, sandboxId) {
  /** @type {{element: HTMLElement, redraw: () => void}} */
  const { element, redraw } = feed(signal, { sandbox_id: sandboxId }, (groups) => {
    if (groups.length === 0) return nothingYet();
    return table("Latest egress", groups.slice(0, RECENT_MAX), ({ key }) => key, [
      DECISION,
      DESTINATION,
      TIME,
      ["Actions", ({ latest }) => offer(latest, redraw), "actions"],
    ]);
  });
  return element;
}

/** @param {AbortSignal} signal @param {string} [sandboxId] of all sandboxes without it */
export function decisionLog(signal, sandboxId) {
  const nextSignal = successiveSignals(signal);
  const content = h("div");
  const filter = filterBox("Filter by host or path", () => region.redraw());
  /** @type {Map<string, Sandbox>} */
  let known = new Map();
  /** @type {Group[] | null} */
  let frozen = null;
  let isPaused = false;
  /** @type {{element: HTMLElement, redraw: () => void}} */
  let region;

  /** @param {Group[]} groups @param {string} action */
  function draw(groups, action) {
    frozen = isPaused ? (frozen ?? groups) : null;
    const chosen = (frozen ?? groups).filter(({ latest }) => filter.matches(latest.host, latest.path));
    if (groups.length === 0 && !action) return nothingYet();
    if (chosen.length === 0)
      return empty("search", "Nothing matches", "Decisions that do will appear here as they happen.");
    return table("Egress decisions", chosen, ({ key }) => key, [
      TIME,
      DECISION,
      DESTINATION,
      !sandboxId && ["Sandbox", ({ latest }) => sandboxLink(latest.sandbox_id, known, "network"), "minor"],
      [
        "Why",
        ({ latest }) =>
          clipped(latest.reason ?? (latest.secret ? `secret ${latest.secret}` : `rule ${latest.rule}`), "muted long"),
        "minor",
      ],
      [
        "Actions",
        ({ latest }) =>
          (sandboxId || known.has(latest.sandbox_id)) && offer(latest, region.redraw, known.get(latest.sandbox_id)),
        "actions",
      ],
    ]);
  }

  /** @param {string} action */
  function show(action) {
    frozen = null;
    region = feed(nextSignal(), { ...(sandboxId && { sandbox_id: sandboxId }), ...(action && { action }) }, (groups) =>
      draw(groups, action),
    );
    content.replaceChildren(region.element);
  }

  const pause = button(
    "Freeze",
    () => {
      isPaused = !isPaused;
      pause.ariaPressed = String(isPaused);
      region.redraw();
    },
    { icon: "pause", "aria-pressed": false },
  );
  const actions = segments(
    "Decision",
    [
      ["", "All"],
      ["deny", "Denied"],
      ["allow", "Allowed"],
      ["inject", "Secrets"],
    ],
    show,
  );

  show("");
  if (!sandboxId)
    repeat(signal, NAMES_EVERY_MS, async () => {
      known = await sandboxesById().catch(() => known);
      region.redraw();
    });
  return [h("div", { class: "row spread" }, filter.element, row(actions, pause)), content];
}
