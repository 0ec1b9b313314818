// Checkpoints, of one sandbox or of all, and a sandbox's forks.
/** @import { Sandbox, Snapshot } from "../api/types.d.ts" */
import { list, send, url } from "../api/client.js";
import { showForm } from "../ui/dialog.js";
import { bytes, nameOf, shortId, when } from "../ui/format.js";
import { live } from "../ui/live.js";
import { menuButton } from "../ui/menu.js";
import { button, card, clipped, commandLine, empty, pageHead, row, table } from "../ui/parts.js";
import { act, hasMemory, showCheckpointForm, showForkForm } from "./actions.js";
import { showCreateForm } from "./create.js";
import { samplesOf, sandboxesById, sandboxLink, sandboxTable } from "./sandboxes.js";

const KEPT = { manual: "With its sandbox", rolling: "Until replaced", lasting: "Until deleted" };
const PURPOSE = "A checkpoint holds a sandbox's memory and disk from one moment.";

/** @param {Snapshot} snapshot */
const labelOf = (snapshot) => snapshot.label?.trim() || shortId(snapshot.id);

/** @param {Snapshot} snapshot @param {Sandbox} sandbox */
const showRollbackForm = (snapshot, sandbox) =>
  showForm({
    title: `Roll back to ${labelOf(snapshot)}`,
    lead: `${nameOf(sandbox)} loses all that has happened in it since, and runs on from there. Its checkpoints stay.`,
    submit: "Roll back",
    isDestructive: true,
    async run() {
      await act(sandbox.id, "rollback", { snapshot_name: snapshot.id, auto_restart: true });
      return `Rolled back to ${labelOf(snapshot)}`;
    },
  });

/** @param {Snapshot} snapshot */
const showDeleteForm = (snapshot) =>
  showForm({
    title: `Delete ${labelOf(snapshot)}`,
    lead: "Sandboxes that were started from this checkpoint are not affected.",
    submit: "Delete",
    isDestructive: true,
    run: async () => void (await send("DELETE", url`/v1/snapshots/${snapshot.id}`)),
  });

/** @param {Snapshot[]} snapshots @param {Map<string, Sandbox>} known @param {boolean} namesSandbox */
function checkpointTable(snapshots, known, namesSandbox) {
  /** @param {Snapshot} snapshot */
  function actions(snapshot) {
    const sandbox = known.get(snapshot.sandbox_id);
    const source = { reference: snapshot.id, label: `Checkpoint ${labelOf(snapshot)}` };
    return row(
      sandbox && button("Roll back", () => showRollbackForm(snapshot, sandbox), { icon: "undo", kind: "small" }),
      menuButton(labelOf(snapshot), [
        { label: "New sandbox from it", icon: "plus", run: () => showCreateForm(source) },
        { label: "Delete", icon: "trash", run: () => showDeleteForm(snapshot), isDestructive: true },
      ]),
    );
  }
  return table("Checkpoints", snapshots, ({ id }) => id, [
    ["Name", (snapshot) => clipped(labelOf(snapshot), "strong"), "wide"],
    namesSandbox && ["Sandbox", ({ sandbox_id }) => sandboxLink(sandbox_id, known, "checkpoints")],
    ["Kept", ({ retention_tier }) => KEPT[retention_tier], "minor"],
    ["Size", ({ size_bytes }) => bytes(size_bytes), "number minor"],
    ["Saved", ({ created_at }) => when(created_at), "minor"],
    ["Actions", actions, "actions"],
  ]);
}

/** @type {import("./frame.js").Page} */
export const checkpointsPage = ({ signal }) => [
  pageHead("Checkpoints", PURPOSE),
  live(
    signal,
    () => Promise.all([list("/v1/snapshots"), sandboxesById()]),
    ([snapshots, known]) =>
      snapshots.length > 0
        ? checkpointTable(snapshots, known, true)
        : empty(
            "flag",
            "No checkpoints yet",
            "Save one from a sandbox's page, or from a shell:",
            commandLine("airlock checkpoint box --name clean"),
          ),
  ).element,
];

/** @type {import("./sandbox.js").Tab} */
export function checkpointsTab(signal, current) {
  const { id } = current();

  async function load() {
    const [snapshots, known] = await Promise.all([list(url`/v1/sandboxes/${id}/snapshots`), sandboxesById()]);
    const forks = [...known.values()].filter(({ forked_from }) => forked_from === id);
    return { snapshots, known, forks, samples: await samplesOf(forks) };
  }

  return live(signal, load, ({ snapshots, known, forks, samples }) => {
    const options = {
      kind: "small",
      icon: /** @type {const} */ ("plus"),
      disabled: !hasMemory(current()) && current().state !== "suspending",
    };
    return [
      card(
        "Checkpoints",
        button("New checkpoint", () => showCheckpointForm(current()), options),
        snapshots.length > 0
          ? checkpointTable(snapshots, known, false)
          : empty("flag", "No checkpoints yet", `${PURPOSE} Save one before a risky step.`),
      ),
      card(
        "Forks",
        button("New fork", () => showForkForm(current()), options),
        forks.length > 0
          ? sandboxTable("Forks", forks, samples, known)
          : empty("fork", "No forks yet", "A fork is a running copy, for trying several things from one start."),
      ),
    ];
  }).element;
}
