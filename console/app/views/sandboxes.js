// The list of sandboxes.
/** @import { Sample, Sandbox, Usage } from "../api/types.d.ts" */
/** @import { Measure } from "../ui/chart.js" */
import { get, list, url } from "../api/client.js";
import { CPU, MEMORY, SAMPLE_MS, sparkline } from "../ui/chart.js";
import { h } from "../ui/dom.js";
import { counted, nameOf, shape, shortId, when } from "../ui/format.js";
import { live } from "../ui/live.js";
import { menuButton } from "../ui/menu.js";
import {
  button,
  clipped,
  commandLine,
  empty,
  filterBox,
  muted,
  pageHead,
  segments,
  stateBadge,
  table,
} from "../ui/parts.js";
import { sandboxHref } from "../ui/place.js";
import { refreshAll } from "../ui/refresh.js";
import { actionsOf } from "./actions.js";
import { showCreateForm } from "./create.js";

/** As many as one request can get the samples of. */
const ROWS_MAX = 100;
const SPARK_SAMPLES = 24;

/** @typedef {Map<string, Sample[]>} Samples */

/** @param {Sandbox[]} sandboxes @returns {Promise<Samples>} */
export async function samplesOf(sandboxes) {
  const ids = sandboxes
    .slice(0, ROWS_MAX)
    .filter(({ state }) => state === "running")
    .map(({ id }) => id);
  /** @type {Usage[]} */
  const usages =
    ids.length > 0
      ? (await get(`/v1/usage?last=${SPARK_SAMPLES + 1}&sandbox_ids=${ids.map((id) => url`${id}`)}`)).data
      : [];
  return new Map(usages.map((usage) => [usage.sandbox_id, usage.samples]));
}

/** @returns {Promise<Map<string, Sandbox>>} */
export const sandboxesById = async () => new Map((await list("/v1/sandboxes")).map((sandbox) => [sandbox.id, sandbox]));

/** @param {string} id @param {Map<string, Sandbox>} known @param {string} [tab] */
export function sandboxLink(id, known, tab) {
  const sandbox = known.get(id);
  return sandbox ? h("a", { href: sandboxHref(id, tab) }, clipped(nameOf(sandbox), "short")) : muted(shortId(id));
}

/** @param {string} label @param {Sandbox[]} sandboxes @param {Samples} samples @param {Map<string, Sandbox>} known */
export function sandboxTable(label, sandboxes, samples, known) {
  /** @param {Measure} measure */
  const graph =
    (measure) =>
    (/** @type {Sandbox} */ { id }) => {
      const own = samples.get(id);
      return own ? sparkline(measure, own, SPARK_SAMPLES * SAMPLE_MS) : muted("–");
    };
  /** @param {Sandbox} sandbox */
  function name(sandbox) {
    const parent = known.get(sandbox.forked_from ?? "");
    const origin = parent ? `fork of ${nameOf(parent)}` : sandbox.template.replace(/^snap_.*/, "from a checkpoint");
    return h(
      "a",
      { class: "subject", href: sandboxHref(sandbox.id) },
      clipped(nameOf(sandbox)),
      h("small", {}, clipped(`${origin} · ${shape(sandbox.effective_resources)}`)),
    );
  }
  return [
    table(label, sandboxes.slice(0, ROWS_MAX), ({ id }) => id, [
      ["Name", name, "wide"],
      ["State", ({ state }) => stateBadge(state)],
      ["CPU", graph(CPU), "minor"],
      ["Memory", graph(MEMORY), "minor"],
      ["Created", ({ created_at }) => when(created_at), "minor"],
      ["Actions", (sandbox) => menuButton(nameOf(sandbox), actionsOf(sandbox)), "actions"],
    ]),
    sandboxes.length > ROWS_MAX &&
      h("p", { class: "muted more" }, `These are the newest ${ROWS_MAX} of ${sandboxes.length}.`),
  ];
}

/** @param {Sandbox[]} sandboxes */
function totals(sandboxes) {
  const inState = (/** @type {string[]} */ ...states) => sandboxes.filter(({ state }) => states.includes(state));
  const holding = inState("running", "paused").map((sandbox) => sandbox.effective_resources);
  const sum = (/** @type {"vcpu" | "memory_mib"} */ name) =>
    holding.reduce((total, resources) => total + resources[name], 0);
  const tiles = [
    ["Running", inState("running").length],
    ["At rest", inState("paused", "suspended", "stopped").length],
    ["Failed", inState("failed").length],
    ["Reserved", shape({ vcpu: sum("vcpu"), memory_mib: sum("memory_mib"), disk_mib: 0 })],
  ];
  return tiles.map(([name, value]) => h("div", { class: "card" }, h("dt", {}, name), h("dd", {}, value)));
}

/** @type {import("./frame.js").Page} */
export function sandboxesPage({ signal }) {
  const create = () => button("New sandbox", () => showCreateForm(), { icon: "plus", kind: "primary" });
  const filter = filterBox("Filter by name, id or metadata", () => region.redraw());
  const tiles = h("dl", { class: "tiles" });
  let wanted = "all";

  /** @param {Map<string, Sandbox>} known */
  const chosenFrom = (known) =>
    [...known.values()].filter(
      (sandbox) =>
        (wanted === "all" || (wanted === "running") === (sandbox.state === "running")) &&
        filter.matches(
          sandbox.name,
          sandbox.id,
          sandbox.template,
          ...Object.entries(sandbox.metadata).map((pair) => pair.join("=")),
        ),
    );

  const region = live(
    signal,
    async () => {
      const known = await sandboxesById();
      return { known, samples: await samplesOf(chosenFrom(known)) };
    },
    ({ known, samples }) => {
      const chosen = chosenFrom(known);
      tiles.hidden = tools.hidden = known.size === 0;
      tiles.replaceChildren(...totals([...known.values()]));
      if (known.size === 0)
        return empty(
          "box",
          "No sandboxes yet",
          "A sandbox is a Linux microVM of its own. Make one here, or from a shell:",
          commandLine("airlock create --name box"),
        );
      if (chosen.length === 0)
        return empty("search", "Nothing matches", `The filter hides ${counted(known.size, "sandbox", "sandboxes")}.`);
      return sandboxTable("Sandboxes", chosen, samples, known);
    },
  );
  const states = segments(
    "State",
    [
      ["all", "All"],
      ["running", "Running"],
      ["other", "Not running"],
    ],
    (value) => {
      wanted = value;
      region.redraw();
      refreshAll();
    },
  );
  const tools = h("div", { class: "row spread", hidden: true }, filter.element, states);
  return [pageHead("Sandboxes", "Each is a microVM, with its own kernel.", create()), tiles, tools, region.element];
}
