// Warm pools. The server's settings define them, so here they are only shown.
/** @import { Pool } from "../api/types.d.ts" */
import { list } from "../api/client.js";
import { h } from "../ui/dom.js";
import { shape } from "../ui/format.js";
import { live } from "../ui/live.js";
import { badge, clipped, commandLine, empty, muted, pageHead, row, table } from "../ui/parts.js";

const STATES = /** @type {const} */ ({
  full: ["Full", "good"],
  filling: ["Filling", "busy"],
  preparing: ["Preparing", "busy"],
  no_release: ["Not built yet", "warn"],
});

/** @param {Pool[]} pools */
const poolTable = (pools) =>
  table("Pools", pools, (pool) => JSON.stringify([pool.tenant, pool.template, pool.resources]), [
    ["Template", ({ template }) => clipped(template, "strong"), "wide"],
    ["For", ({ tenant }) => tenant ?? "Every tenant", "minor"],
    ["Size", ({ state, resources }) => (state === "no_release" ? muted("–") : shape(resources)), "minor"],
    [
      "Ready",
      ({ ready, size }) => row(h("progress", { max: size, value: ready, "aria-hidden": true }), `${ready} of ${size}`),
    ],
    ["State", ({ state }) => badge(STATES[state][0], STATES[state][1])],
  ]);

/** @type {import("./frame.js").Page} */
export const poolsPage = ({ signal }) => [
  pageHead("Pools", "VMs that wait, paused, so that a create takes only milliseconds."),
  live(
    signal,
    () => list("/v1/pools"),
    (pools) =>
      pools.length > 0
        ? [
            poolTable(pools),
            h(
              "p",
              { class: "muted" },
              "Pools are set where the server is started, as in ",
              h("code", {}, "airlock serve --pool base=8"),
              ".",
            ),
          ]
        : empty(
            "bolt",
            "No pools",
            "Each create restores a snapshot instead. To keep VMs ready, start the server with a pool:",
            commandLine("airlock serve --pool base=8"),
          ),
  ).element,
];
