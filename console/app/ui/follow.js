// Keeps a stream of events open for as long as it is seen. A browser has only six connections.
import { repeat, successiveSignals } from "./refresh.js";

const RETRY_MS = 2000;
const DRAW_MS = 200;

/**
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<void>} read is run again whenever it ends
 * @param {(error: unknown) => void} onFailure
 */
export function follow(signal, read, onFailure) {
  const nextSignal = successiveSignals(signal);
  document.addEventListener("visibilitychange", () => document.hidden && nextSignal(), { signal });
  repeat(signal, RETRY_MS, async () => {
    const own = nextSignal();
    await read(own).catch((error) => own.aborted || onFailure(error));
    nextSignal();
  });
}

/** However often it is called, `draw` runs only a few times a second. @param {() => void} draw */
export function throttled(draw) {
  let timer = 0;
  return () => {
    timer ||= setTimeout(() => {
      timer = 0;
      draw();
    }, DRAW_MS);
  };
}
