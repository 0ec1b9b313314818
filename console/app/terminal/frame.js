// xterm.js, in a frame that has no origin and can connect to nothing. It knows only its port.
/** @import { FromFrame, ToFrame } from "./messages.d.ts" */

/** @type {import("@xterm/xterm").ITerminalOptions} */
const OPTIONS = {
  fontFamily: 'ui-monospace, "SF Mono", "Cascadia Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace',
  fontSize: 13,
  lineHeight: 1.2,
  scrollback: 5000,
  // A link that a guest prints stays text.
  linkHandler: { activate() {} },
  theme: {
    background: "#0e1116",
    foreground: "#d9dee6",
    cursor: "#4fd1bd",
    selectionBackground: "#2b4a55",
    black: "#262c36",
    red: "#f27d78",
    green: "#62cf8e",
    yellow: "#e3b95c",
    blue: "#72a9f7",
    magenta: "#c49af5",
    cyan: "#56cfd6",
    white: "#c9d0da",
    brightBlack: "#7a8493",
    brightRed: "#ff9d98",
    brightGreen: "#85e3a9",
    brightYellow: "#f2d082",
    brightBlue: "#98c1ff",
    brightMagenta: "#d9b9ff",
    brightCyan: "#82e3e8",
    brightWhite: "#f4f6f9",
  },
};

/** The build adds these files, so the type checker cannot follow their names. @param {string} name */
const load = (name) => import(`./${name}.mjs`);

/** One character for each byte. @param {string} text */
const utf8Of = (text) => Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join("");

/** @param {MessagePort} port */
async function start(port) {
  /** @param {FromFrame} message */
  const tell = (message) => port.postMessage(message);
  /** @type {[typeof import("@xterm/xterm"), typeof import("@xterm/addon-fit")] | null} */
  const modules = await Promise.all([load("xterm"), load("addon-fit")]).catch(() => null);
  if (!modules) return tell({ type: "missing" });

  const terminal = new modules[0].Terminal(OPTIONS);
  const fitter = new modules[1].FitAddon();
  const screen = /** @type {HTMLElement} */ (document.getElementById("screen"));
  let repeatsUnparsed = 0;
  let typed = "";

  /** Gathers it into few messages, since a guest can ask for answers without end. @param {string} bytes */
  function type(bytes) {
    if (!typed)
      queueMicrotask(() => {
        tell({ type: "input", bytes: typed });
        typed = "";
      });
    typed += bytes;
  }

  terminal.loadAddon(fitter);
  terminal.open(screen);
  terminal.onResize(({ cols, rows }) => tell({ type: "size", cols, rows }));
  terminal.onBinary(type);
  terminal.onData((text) => {
    // Output that is shown again may hold questions to the terminal, which were answered then.
    if (repeatsUnparsed === 0 || !text.startsWith("\x1b")) type(utf8Of(text));
  });
  terminal.attachCustomKeyEventHandler((event) => {
    if (event.key !== "F6" || !event.shiftKey) return !(event.ctrlKey && event.key === "c" && terminal.hasSelection());
    event.preventDefault();
    if (event.type === "keydown") tell({ type: "leave" });
    return false;
  });
  // So that the next Ctrl-C interrupts.
  addEventListener("copy", () => setTimeout(() => terminal.clearSelection()));

  port.onmessage = (/** @type {MessageEvent<ToFrame>} */ { data }) => {
    if (data.type === "focus") terminal.focus();
    if (data.type === "reset") terminal.reset();
    if (data.type === "read_aloud") terminal.options.screenReaderMode = data.isOn;
    if (data.type !== "output") return;
    repeatsUnparsed += Number(data.isRepeat);
    terminal.write(data.bytes, () => {
      repeatsUnparsed -= Number(data.isRepeat);
      tell({ type: "drawn", length: data.bytes.length });
    });
  };
  fitter.fit();
  new ResizeObserver(() => fitter.fit()).observe(screen);
  tell({ type: "ready" });
}

addEventListener("message", function onPort({ source, ports }) {
  if (source !== parent || !ports[0]) return;
  removeEventListener("message", onPort);
  start(ports[0]);
});
