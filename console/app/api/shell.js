// A terminal session that outlasts its WebSocket: a reload, a restart of the server, or a flood.
/** @import { Frame, Session } from "./types.d.ts" */
import { get, hasStatus, post, send, url } from "./client.js";

/** A WebSocket cannot be held back. Past this much output that is not drawn yet, it is closed. */
const UNDRAWN_MAX = 2 ** 20;
const UNSENT_MAX = 2 ** 22;
const INPUT_FRAME_MAX = 2 ** 15;
const RETRY_MS = 1000;
const PASSING_REASONS = ["sandbox_suspended", "sandbox_rolled_back", "sandbox_not_running"];

/**
 * @typedef {object} Listener
 * @property {(bytes: Uint8Array, isRepeat: boolean) => void} onOutput answer with `noteDrawn`
 * @property {(state: "connected" | "connecting" | "ended", detail: string) => void} onState
 */

export class Shell {
  #sandboxId;
  #listener;
  /** @type {WebSocket | null} */
  #socket = null;
  #size = { cols: 80, rows: 24 };
  #sessionId = "";
  #isStarted = false;
  #isHeld = false;
  #hasEnded = false;
  #lastSeq = 0;
  /** How far an earlier page got. */
  #seenSeq = 0;
  #undrawn = 0;
  #inputSeq = 0;
  /** One character for each byte. */
  #unsent = "";

  /** @param {string} sandboxId @param {Listener} listener */
  constructor(sandboxId, listener) {
    this.#sandboxId = sandboxId;
    this.#listener = listener;
  }

  get #storageItem() {
    return `airlock.shell.${this.#sandboxId}`;
  }

  get #sandboxPath() {
    return url`/v1/sandboxes/${this.#sandboxId}`;
  }

  /** Goes back to this tab's shell in the sandbox, or starts one. */
  open() {
    const [id, seq] = (sessionStorage.getItem(this.#storageItem) ?? " 0").split(" ");
    this.#sessionId = id;
    this.#seenSeq = Number(seq);
    this.#connect();
  }

  /** Lets go. The shell runs on. */
  leave() {
    this.#hasEnded = true;
    this.#hangUp();
  }

  /** Ends the shell, with all that it has started. */
  async kill() {
    const wasAlive = !this.#hasEnded && this.#sessionId;
    this.#end("The shell was closed.");
    if (wasAlive)
      await send("POST", this.#sandboxPath + url`/processes/${this.#sessionId}:kill`).catch((error) => {
        if (!hasStatus(error, 404) && !hasStatus(error, 409)) throw error;
      });
  }

  /** @param {number} cols @param {number} rows */
  resize(cols, rows) {
    this.#size = { cols, rows };
    if (this.#isStarted) this.#send({ type: "resize", cols, rows });
  }

  /** False if it was dropped, because too much is waiting. @param {string} bytes one in each character */
  write(bytes) {
    if (this.#unsent.length + bytes.length + (this.#socket?.bufferedAmount ?? 0) > UNSENT_MAX) return false;
    this.#unsent += bytes;
    this.#flush();
    return true;
  }

  /** @param {number} length */
  noteDrawn(length) {
    this.#undrawn -= length;
    if (!this.#isHeld || this.#undrawn > 0) return;
    this.#isHeld = false;
    this.#connect();
  }

  /** @param {object} frame */
  #send(frame) {
    this.#socket?.send(JSON.stringify(frame));
  }

  #flush() {
    if (!this.#isStarted) return;
    for (let start = 0; start < this.#unsent.length; start += INPUT_FRAME_MAX) {
      const data_base64 = btoa(this.#unsent.slice(start, start + INPUT_FRAME_MAX));
      this.#send({ type: "input", seq: ++this.#inputSeq, data_base64 });
    }
    this.#unsent = "";
  }

  #hangUp() {
    if (this.#socket) Object.assign(this.#socket, { onmessage: null, onclose: null }).close();
    this.#socket = null;
    this.#isStarted = false;
  }

  /** @param {string} reason */
  #end(reason) {
    this.leave();
    sessionStorage.removeItem(this.#storageItem);
    this.#listener.onState("ended", reason);
  }

  /** @param {string} reason */
  #retry(reason) {
    if (this.#hasEnded) return;
    this.#hangUp();
    this.#listener.onState("connecting", reason);
    setTimeout(() => this.#connect(), RETRY_MS);
  }

  /** A shell that an earlier page left behind may well be gone. @param {string} reason */
  #fail(reason) {
    if (this.#lastSeq > 0 || this.#seenSeq === 0) return this.#end(reason);
    this.#hangUp();
    this.#sessionId = "";
    this.#seenSeq = 0;
    this.#connect();
  }

  async #connect() {
    if (this.#hasEnded) return;
    /** @type {Session} */
    let session;
    try {
      // Attaching could wake it, against the will of whoever has just put it to rest.
      const { state } = await get(this.#sandboxPath);
      if (state !== "running") return this.#retry(`the sandbox is ${state}`);
      session = await (this.#sessionId
        ? post(this.#sandboxPath + url`/sessions/${this.#sessionId}:renew`)
        : post(`${this.#sandboxPath}/terminal-sessions`, { size: this.#size, env: { COLORTERM: "truecolor" } }));
    } catch (error) {
      const { message } = /** @type {Error} */ (error);
      if (this.#hasEnded) return;
      return [0, 502, 503].some((status) => hasStatus(error, status)) ? this.#retry(message) : this.#fail(message);
    }
    if (this.#hasEnded) return;
    this.#sessionId = session.id;
    this.#socket = Object.assign(new WebSocket(location.origin.replace("http", "ws") + session.attach.url), {
      onopen: () => this.#send({ type: "attach", token: session.attach.token, last_event_id: this.#lastSeq }),
      onmessage: (/** @type {MessageEvent} */ event) => this.#receive(JSON.parse(event.data)),
      onclose: () => this.#retry("the connection was lost"),
    });
  }

  /** @param {Frame} frame */
  #receive(frame) {
    switch (frame.type) {
      case "process_started":
        this.#isStarted = true;
        this.#send({ type: "resize", ...this.#size });
        this.#flush();
        return this.#listener.onState("connected", "");
      case "stdout":
        return this.#takeOutput(
          frame.seq,
          Uint8Array.from(atob(frame.data_base64), (byte) => byte.charCodeAt(0)),
        );
      case "process_exited":
        return this.#end(`The shell exited with status ${frame.exit_code}.`);
      case "error":
        if (frame.seq !== undefined) return;
        return frame.retryable || frame.details?.some(({ value }) => PASSING_REASONS.includes(value))
          ? this.#retry(frame.message)
          : this.#fail(frame.message);
      case "closed":
        // A copy of this tab would otherwise take the session back and forth with this one.
        if (frame.reason === "token_expired") return this.#end("Another tab has taken this shell over.");
    }
  }

  /** @param {number} seq @param {Uint8Array} bytes */
  #takeOutput(seq, bytes) {
    this.#lastSeq = seq;
    this.#undrawn += bytes.length;
    this.#listener.onOutput(bytes, seq <= this.#seenSeq);
    if (seq > this.#seenSeq) sessionStorage.setItem(this.#storageItem, `${this.#sessionId} ${seq}`);
    if (this.#undrawn <= UNDRAWN_MAX) return;
    this.#isHeld = true;
    this.#hangUp();
  }
}
