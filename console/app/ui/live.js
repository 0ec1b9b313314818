// A part of a page that shows what the server says, and keeps up with it.
/** @import { Child } from "./dom.js" */
import { hasStatus } from "../api/client.js";
import { h, update } from "./dom.js";
import { sentence } from "./format.js";
import { button, empty, notice, unseen } from "./parts.js";
import { refreshAll, repeat } from "./refresh.js";

const EVERY_MS = 2000;

/** @param {unknown} error */
const failure = (error) =>
  hasStatus(error, 404)
    ? empty("search", "Not found", sentence(error))
    : empty("alert", "This could not be loaded", sentence(error), button("Try again", refreshAll, { icon: "refresh" }));

export const loading = () => h("div", { class: "loading", role: "status", "data-key": "loading" }, unseen("Loading"));

/**
 * While the server is away, the last that was loaded stays, under a warning.
 * @template T
 * @param {AbortSignal} signal
 * @param {() => Promise<T>} load
 * @param {(data: T) => Child} draw
 * @param {{everyMs?: number, onFailure?: (error: unknown) => void}} [options]
 */
export function live(signal, load, draw, { everyMs = EVERY_MS, onFailure } = {}) {
  const element = h("div", { class: "stack" }, loading());
  /** @type {{data: T} | null} */
  let loaded = null;
  /** @type {unknown} */
  let error = null;

  function redraw() {
    if (signal.aborted) return;
    if (loaded)
      update(
        element,
        error !== null && notice("warn", sentence(error), " What you see may be out of date."),
        draw(loaded.data),
      );
    else if (error) update(element, failure(error));
  }

  repeat(signal, everyMs, async () => {
    try {
      loaded = { data: await load() };
      error = null;
    } catch (caught) {
      error = caught;
      if (hasStatus(error, 404)) loaded = null;
      onFailure?.(error);
    }
    redraw();
  });
  return { element, redraw };
}
