// Graphs of a sandbox's samples.
/** @import { Sample } from "../api/types.d.ts" */
import { serverNow } from "../api/client.js";
import { h, svg } from "./dom.js";
import { bytes, clock } from "./format.js";

export const SAMPLE_MS = 5000;
/** Samples that lie further apart are not joined: the sandbox did not run between them. */
const GAP_MS = 3 * SAMPLE_MS;
const BOX = { viewBox: "0 0 100 100", preserveAspectRatio: "none" };

/**
 * @typedef {object} Measure
 * @property {string} name
 * @property {(sample: Sample) => number} amount
 * @property {(sample: Sample) => number} limit
 * @property {(amount: number) => string} spell
 */

/** @type {Measure} */
export const CPU = {
  name: "CPU",
  amount: (sample) => sample.cpu_percent,
  limit: () => 100,
  spell: (amount) => `${Math.round(amount)}%`,
};

/** @type {Measure} */
export const MEMORY = {
  name: "Memory",
  amount: (sample) => sample.memory_used_bytes,
  limit: (sample) => sample.memory_total_bytes,
  spell: bytes,
};

/** @typedef {{x: number, y: number, sample: Sample}} Point */

/** @param {Measure} measure @param {Sample[]} samples @param {number} spanMs */
function plot(measure, samples, spanMs) {
  const last = Date.parse(samples.at(-1)?.time ?? "");
  const end = serverNow() - last < GAP_MS ? last : serverNow();
  /** @type {Point[][]} */
  const runs = [];
  let previous = -Infinity;
  for (const sample of samples) {
    const time = Date.parse(sample.time);
    const share = Math.min(1, measure.amount(sample) / measure.limit(sample) || 0);
    if (time - previous > GAP_MS) runs.push([]);
    runs.at(-1)?.push({ x: 100 * (1 - (end - time) / spanMs), y: 99 - 98 * share, sample });
    previous = time;
  }
  const lines = runs.map((run) => `M${run.map(({ x, y }) => `${x.toFixed(2)} ${y.toFixed(2)}`).join("L")}h0`);
  const areas = runs.map((run, index) => `${lines[index]}V100H${run[0].x}z`);
  return {
    end,
    points: runs.flat().filter(({ x }) => x >= 0),
    paths: [svg("path", { class: "area", d: areas.join("") }), svg("path", { class: "line", d: lines.join("") })],
  };
}

/** @param {Measure} measure @param {Sample[]} samples @param {number} spanMs */
export function sparkline(measure, samples, spanMs) {
  const last = samples.at(-1);
  return h(
    "span",
    { class: `spark ${measure.name.toLowerCase()}` },
    svg("svg", { ...BOX, "aria-hidden": true }, plot(measure, samples, spanMs).paths),
    last ? measure.spell(measure.amount(last)) : "…",
  );
}

/**
 * @param {Measure} measure @param {Sample[]} samples @param {number} spanMs
 * @param {{at: number | null, move: (at: number | null) => void}} pointer in percent of the width
 */
export function chart(measure, samples, spanMs, { at, move }) {
  const { end, points, paths } = plot(measure, samples, spanMs);
  const pointed = at === null ? undefined : points.toSorted((a, b) => Math.abs(a.x - at) - Math.abs(b.x - at))[0];
  const shown = (pointed ?? points.at(-1))?.sample;
  const top = shown && measure.limit(shown);
  const amounts = points.map(({ sample }) => measure.amount(sample));
  const peak = shown ? `peak ${measure.spell(Math.max(...amounts))}` : "no samples yet";

  /** @param {PointerEvent} event */
  function onpointermove(event) {
    const { left, width } = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
    move((100 * (event.clientX - left)) / width);
  }

  return h(
    "figure",
    { class: `card chart ${measure.name.toLowerCase()}`, "aria-label": measure.name },
    h(
      "figcaption",
      {},
      h("h2", {}, measure.name),
      h("strong", {}, shown ? measure.spell(measure.amount(shown)) : "–"),
      h("span", { class: "muted" }, pointed ? `at ${clock(pointed.sample.time)}` : peak),
    ),
    h(
      "div",
      { class: "scale", "aria-hidden": true },
      [1, 0.5, 0].map((share) => h("span", {}, top ? measure.spell(top * share) : "")),
    ),
    svg(
      "svg",
      { ...BOX, "aria-hidden": true, onpointermove, onpointerleave: () => move(null) },
      svg("path", { class: "grid", d: "M0 1H100M0 50H100M0 99H100" }),
      paths,
      pointed && [
        svg("path", { class: "cursor", d: `M${pointed.x} 0V100` }),
        svg("path", { class: "line dot", d: `M${pointed.x} ${pointed.y}h0` }),
      ],
    ),
    h(
      "div",
      { class: "times", "aria-hidden": true },
      [1, 0.5, 0].map((share) => h("span", {}, clock(end - spanMs * share))),
    ),
  );
}
