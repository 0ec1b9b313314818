// A sandbox's graphs and facts.
/** @import { Sample, Sandbox } from "../api/types.d.ts" */
import { get, url } from "../api/client.js";
import { chart, CPU, MEMORY, SAMPLE_MS } from "../ui/chart.js";
import { h, update } from "../ui/dom.js";
import { bytes, capital, shape, shortId, when } from "../ui/format.js";
import { live } from "../ui/live.js";
import { card, chips, clipped, copyButton, facts, muted, row, segments } from "../ui/parts.js";
import { sandboxHref } from "../ui/place.js";
import { refreshAll } from "../ui/refresh.js";
import { recentDecisions } from "./decisions.js";

const SAMPLES_MAX = 720;
const MINUTE_MS = 60_000;

/** @param {Sandbox} sandbox @param {Sample | undefined} sample */
function details(sandbox, sample) {
  const { id, forked_from, expires_at, idle_action, effective_resources } = sandbox;
  const metadata = Object.entries(sandbox.metadata).map((pair) => pair.join("="));
  const disk = bytes(effective_resources.disk_mib * 2 ** 20);
  return facts([
    ["Id", row(clipped(id, "mono"), copyButton(id, "the id"))],
    ["Template", clipped(sandbox.template)],
    ["Fork of", forked_from && h("a", { href: sandboxHref(forked_from) }, shortId(forked_from))],
    ["Size", shape(effective_resources)],
    ["Disk", sample ? `${bytes(sample.disk_used_bytes)} of ${disk} used` : disk],
    ["Runtime", `${sandbox.runtime}, ${sandbox.isolation === "kvm" ? "on KVM" : "emulated"}`],
    ["Created", when(sandbox.created_at)],
    ["If left idle", expires_at && h("span", {}, `${capital(idle_action ?? "its next rule act")}s `, when(expires_at))],
    ["Metadata", metadata.length > 0 && chips(metadata)],
  ]);
}

/** @type {import("./sandbox.js").Tab} */
export function overviewTab(signal, current) {
  const { id } = current();
  const factSheet = h("div");
  let spanMs = 2 * MINUTE_MS;
  const pointer = {
    /** @type {number | null} */
    at: null,
    move(/** @type {number | null} */ at) {
      pointer.at = at;
      graphs.redraw();
    },
  };
  const graphs = live(
    signal,
    () => get(url`/v1/sandboxes/${id}/usage?last=${Math.min(SAMPLES_MAX, spanMs / SAMPLE_MS + 1)}`),
    (/** @type {{samples: Sample[]}} */ { samples }) => {
      update(factSheet, details(current(), samples.at(-1)));
      return h(
        "div",
        { class: "side-by-side" },
        [CPU, MEMORY].map((measure) => chart(measure, samples, spanMs, pointer)),
      );
    },
  );
  const spans = segments(
    "Time shown",
    [
      ["2", "2 min"],
      ["15", "15 min"],
      ["60", "1 hour"],
    ],
    (minutes) => {
      spanMs = Number(minutes) * MINUTE_MS;
      refreshAll();
    },
  );
  const allDecisions = h("a", { href: sandboxHref(id, "network") }, "Show all");
  return [
    h("div", { class: "row spread" }, muted("As the guest reports it, every 5 seconds."), spans),
    graphs.element,
    h(
      "div",
      { class: "side-by-side uneven" },
      card("Details", null, factSheet),
      card("Latest egress", allDecisions, recentDecisions(signal, id)),
    ),
  ];
}
