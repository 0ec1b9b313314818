// What can be done to a sandbox, wherever it is shown.
/** @import { Sandbox } from "../api/types.d.ts" */
/** @import { IconName } from "../ui/icons.js" */
/** @import { Action } from "../ui/menu.js" */
import { operate, url } from "../api/client.js";
import { choice, field, input, showForm } from "../ui/dialog.js";
import { counted, nameOf } from "../ui/format.js";
import { currentPlace, go } from "../ui/place.js";
import { refreshAll } from "../ui/refresh.js";
import { attempt } from "../ui/toast.js";

const WITH_MEMORY = ["running", "paused", "suspended"];
/** Long enough for the server to have taken the request, so that the state between is shown. */
const UNDER_WAY_MS = 150;

/** @param {string} id @param {string} verb @param {object} [body] */
export function act(id, verb, body) {
  setTimeout(refreshAll, UNDER_WAY_MS);
  return operate("POST", url`/v1/sandboxes/${id}:${verb}`, body);
}

/** @param {Sandbox} sandbox */
export const hasMemory = (sandbox) => WITH_MEMORY.includes(sandbox.state);

/** @param {Sandbox} sandbox @param {string} label @param {IconName} icon @param {string} done @returns {Action} */
const plain = (sandbox, label, icon, done) => ({
  label,
  icon,
  run: () => attempt(`${done} ${nameOf(sandbox)}`, () => act(sandbox.id, label.toLowerCase())),
});

/** The action that makes it run, if it is at rest. @param {Sandbox} sandbox */
export function wakeAction(sandbox) {
  if (sandbox.state === "paused") return plain(sandbox, "Resume", "play", "Resumed");
  if (sandbox.state === "suspended") return plain(sandbox, "Wake", "play", "Woke");
  return ["stopped", "failed"].includes(sandbox.state) && plain(sandbox, "Start", "play", "Started");
}

/** @param {Sandbox} sandbox */
export const showCheckpointForm = (sandbox) =>
  showForm({
    title: `Checkpoint ${nameOf(sandbox)}`,
    lead: "Saves its memory and disk as they are now. You can roll back to that, or start new sandboxes from it.",
    fields: [
      field("Name", input("name", { placeholder: "Optional" })),
      choice({ name: "lasting" }, "Keep it after the sandbox is deleted"),
    ],
    submit: "Save checkpoint",
    async run({ name, lasting }) {
      await act(sandbox.id, "checkpoint", { name: name || null, lasting: Boolean(lasting) });
      return "Saved the checkpoint";
    },
  });

/** @param {Sandbox} sandbox */
export const showForkForm = (sandbox) =>
  showForm({
    title: `Fork ${nameOf(sandbox)}`,
    lead: "Each copy starts with its running processes, its files, its network policy and its secrets.",
    fields: field("Copies", input("count", { type: "number", min: 1, max: 100, value: 1, required: true })),
    submit: "Fork",
    async run({ count }) {
      await act(sandbox.id, "fork", { count: Number(count) });
      return `Started ${counted(Number(count), "fork")}`;
    },
  });

/** @param {Sandbox} sandbox */
const showStopForm = (sandbox) =>
  showForm({
    title: `Stop ${nameOf(sandbox)}`,
    lead: "Its processes end, and its files stay. To keep the processes too, suspend it instead.",
    submit: "Stop",
    isDestructive: true,
    async run() {
      await act(sandbox.id, "stop");
      return `Stopped ${nameOf(sandbox)}`;
    },
  });

/** @param {Sandbox} sandbox */
const showDeleteForm = (sandbox) =>
  showForm({
    title: `Delete ${nameOf(sandbox)}`,
    lead: "Its processes, files and checkpoints go for good. Its forks and lasting checkpoints stay.",
    submit: "Delete",
    isDestructive: true,
    async run() {
      await operate("DELETE", url`/v1/sandboxes/${sandbox.id}`);
      if (currentPlace().id === sandbox.id) go("#/sandboxes");
      return `Deleted ${nameOf(sandbox)}`;
    },
  });

/** Those that its state allows. @param {Sandbox} sandbox @returns {Action[]} */
export function actionsOf(sandbox) {
  const { state } = sandbox;
  /** @type {(Action | false)[]} */
  const actions = [
    state === "running" ? plain(sandbox, "Pause", "pause", "Paused") : wakeAction(sandbox),
    (state === "running" || state === "paused") && plain(sandbox, "Suspend", "moon", "Suspended"),
    hasMemory(sandbox) && { label: "Checkpoint", icon: "flag", run: () => showCheckpointForm(sandbox) },
    hasMemory(sandbox) && { label: "Fork", icon: "fork", run: () => showForkForm(sandbox) },
    hasMemory(sandbox) && { label: "Stop", icon: "stop", run: () => showStopForm(sandbox), isDestructive: true },
    { label: "Delete", icon: "trash", run: () => showDeleteForm(sandbox), isDestructive: true },
  ];
  return actions.filter((action) => action !== false);
}
