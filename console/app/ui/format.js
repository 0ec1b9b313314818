// Numbers, times and errors, as people read them.
/** @import { Resources, Sandbox } from "../api/types.d.ts" */
import { serverNow } from "../api/client.js";
import { h } from "./dom.js";

const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const TIME_UNITS = /** @type {const} */ ([
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
]);
const relative = new Intl.RelativeTimeFormat("en", { style: "short" });

/** @param {number} count */
export function bytes(count) {
  const power = Math.floor(Math.log2(Math.max(count, 1)) / 10);
  const amount = count / 1024 ** power;
  return `${Number(amount.toFixed(amount < 10 ? 1 : 0))} ${BYTE_UNITS[power]}`;
}

/** @param {number} count @param {string} noun @param {string} [plural] */
export const counted = (count, noun, plural = `${noun}s`) => `${count} ${count === 1 ? noun : plural}`;

/** @param {Resources} resources */
export const shape = ({ vcpu, memory_mib }) => `${vcpu} vCPU · ${bytes(memory_mib * 2 ** 20)}`;

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  return seconds < 60 ? `${seconds} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

/** @param {string | number} time */
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

/** "5 min. ago", with the whole time as its title. A guest's file can have any time. @param {string} time */
export function when(time) {
  const seconds = (Date.parse(time) - serverNow()) / 1000;
  const [unit, length] = TIME_UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  const recent = Number.isNaN(seconds) ? time : seconds > 1 ? "in a moment" : "just now";
  const text = unit && length ? relative.format(Math.round(seconds / length), unit) : recent;
  return h("time", { datetime: time, title: new Date(time).toLocaleString() }, text);
}

/** The end of an id, since its start is the time and looks the same in many. @param {string} id */
export const shortId = (id) => `${id.split("_")[0]}_…${id.slice(-8)}`;

/** @param {string} digest */
export const shortDigest = (digest) => digest.replace("sha256:", "").slice(0, 12);

/** @param {Sandbox} sandbox */
export const nameOf = (sandbox) => sandbox.name?.trim() || shortId(sandbox.id);

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** An error's message as a sentence. @param {unknown} error */
export const sentence = (error) =>
  (error instanceof Error ? error.message : String(error)).replace(/^[a-z]+ /, capital).replace(/[^.?]$/, "$&.");

/** What people type as a list. @param {string} text */
export const words = (text) => text.split(/[\s,]+/).filter(Boolean);
