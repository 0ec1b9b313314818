// A sandbox's terminal. This side holds the connection, and a frame draws what comes over it.
/** @import { FromFrame, ToFrame } from "../terminal/messages.d.ts" */
import { Shell } from "../api/shell.js";
import { choice } from "../ui/dialog.js";
import { h, update } from "../ui/dom.js";
import { sentence } from "../ui/format.js";
import { badge, button, clipped, commandLine, empty, row } from "../ui/parts.js";
import { attempt, toast } from "../ui/toast.js";

const STATES = /** @type {const} */ ({
  connected: ["Connected", "good"],
  connecting: ["Connecting", "busy"],
  ended: ["Ended", "plain"],
});

/** @type {import("./sandbox.js").Tab} */
export function terminalTab(signal, current) {
  const { id } = current();
  const { port1: port, port2: framePort } = new MessageChannel();
  const status = h("div", { class: "row", role: "status" });
  let size = { cols: 80, rows: 24 };
  /** @type {Shell | undefined} */
  let shell;

  /** @param {ToFrame} message */
  const tell = (message) => port.postMessage(message);

  /** @param {keyof typeof STATES} state @param {string} detail */
  function onState(state, detail) {
    update(status, badge(STATES[state][0], STATES[state][1]), detail && clipped(sentence(detail), "muted"));
  }

  function openShell() {
    if (signal.aborted) return;
    onState("connecting", "");
    shell = new Shell(id, { onState, onOutput: (bytes, isRepeat) => tell({ type: "output", bytes, isRepeat }) });
    shell.resize(size.cols, size.rows);
    shell.open();
    if (!document.querySelector("dialog, .menu")) tell({ type: "focus" });
  }

  async function replaceShell() {
    await attempt("", async () => shell?.kill());
    tell({ type: "reset" });
    openShell();
  }

  port.onmessage = (/** @type {MessageEvent<FromFrame>} */ { data }) => {
    switch (data.type) {
      case "ready":
        return openShell();
      case "size":
        size = data;
        return shell?.resize(data.cols, data.rows);
      case "input":
        return (
          shell?.write(data.bytes) === false && toast("That was dropped: the shell has too much input waiting.", "bad")
        );
      case "drawn":
        return shell?.noteDrawn(data.length);
      case "leave":
        return restart.focus();
      case "missing":
        return element.replaceWith(
          empty(
            "terminal",
            "This server has no terminal",
            "It was built without npm, which gets xterm.js. Use a shell of your own:",
            commandLine(`airlock shell ${id}`),
          ),
        );
    }
  };
  signal.addEventListener("abort", () => {
    shell?.leave();
    port.close();
  });

  const frame = h("iframe", { title: "Terminal", sandbox: "allow-scripts", src: "/console/terminal/frame.html" });
  // It has no origin to name.
  frame.addEventListener("load", () => frame.contentWindow?.postMessage("port", "*", [framePort]), { once: true });
  const restart = button("New shell", replaceShell, { icon: "refresh", kind: "small" });
  const onchange = (/** @type {{target: HTMLInputElement}} */ { target }) =>
    tell({ type: "read_aloud", isOn: target.checked });
  const element = h(
    "section",
    { class: "card terminal" },
    h(
      "header",
      {},
      status,
      row(
        h("span", { class: "muted minor" }, h("kbd", {}, "Shift"), " ", h("kbd", {}, "F6"), " to leave"),
        choice({ onchange }, "Screen reader"),
        restart,
      ),
    ),
    frame,
  );
  onState("connecting", "");
  return element;
}
