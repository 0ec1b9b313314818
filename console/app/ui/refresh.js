// When pages ask the server again: after a while, after a change, and only while they are seen.

const changes = new EventTarget();

export const refreshAll = () => changes.dispatchEvent(new Event("change"));

document.addEventListener("visibilitychange", refreshAll);

/** Ends early on a change. @param {number} milliseconds @param {AbortSignal} signal @returns {Promise<void>} */
export function rest(milliseconds, signal) {
  return new Promise((resolve) => {
    const timer = Number.isFinite(milliseconds) ? setTimeout(wake, milliseconds) : 0;
    function wake() {
      clearTimeout(timer);
      changes.removeEventListener("change", wake);
      signal.removeEventListener("abort", wake);
      resolve();
    }
    changes.addEventListener("change", wake);
    signal.addEventListener("abort", wake);
  });
}

/**
 * Runs `work` again and again, one at a time, until the signal.
 * @param {AbortSignal} signal @param {number} everyMs Infinity for only after a change
 * @param {() => Promise<void>} work
 */
export async function repeat(signal, everyMs, work) {
  let isStale = false;
  changes.addEventListener("change", () => (isStale = true), { signal });
  while (!signal.aborted) {
    isStale = false;
    if (!document.hidden) await work();
    if (!isStale) await rest(everyMs, signal);
  }
}

/**
 * A signal for a part of a page, which ends with `parent` or when the next is asked for.
 * @param {AbortSignal} parent
 */
export function successiveSignals(parent) {
  let current = new AbortController();
  parent.addEventListener("abort", () => current.abort());
  return () => {
    current.abort();
    current = new AbortController();
    if (parent.aborted) current.abort();
    return current.signal;
  };
}
