// What can be done to a guest's file. Its content is only ever shown as text, or saved.
/** @import { GuestFiles } from "../api/files.js" */
/** @import { Watch } from "../api/transfer.js" */
/** @import { Entry } from "../api/types.d.ts" */
import { joinPath } from "../api/files.js";
import { download, DOWNLOAD_MAX, upload } from "../api/transfer.js";
import { field, input, showDialog, showForm } from "../ui/dialog.js";
import { h, visible } from "../ui/dom.js";
import { bytes, counted } from "../ui/format.js";
import { button, clipped, empty, iconButton, muted } from "../ui/parts.js";
import { attempt } from "../ui/toast.js";

const PREVIEW_MAX = 2 ** 18;

/**
 * Shows a transfer's progress among the toasts, where it can be canceled.
 * @param {string} name @param {number} size @param {(watch: Watch) => Promise<void>} move
 */
async function transfer(name, size, move) {
  const control = new AbortController();
  const bar = h("progress", { max: size || 1, value: 0, "aria-label": name });
  const element = h(
    "div",
    { class: "toast transfer" },
    clipped(name),
    bar,
    iconButton("close", `Cancel ${name}`, () => control.abort()),
  );
  document.getElementById("toasts")?.append(element);
  try {
    await move({ signal: control.signal, onProgress: (moved) => (bar.value = moved) });
  } catch (error) {
    throw new Error(
      `cannot copy ${name}: ${control.signal.aborted ? "you canceled it" : /** @type {Error} */ (error).message}`,
      { cause: error },
    );
  } finally {
    element.remove();
  }
}

/** @param {GuestFiles} files @param {Entry} entry */
export const downloadFile = (files, { path, name, size_bytes }) =>
  attempt("", async () => {
    if (size_bytes > DOWNLOAD_MAX) throw new Error(`use \`airlock cp\` for a file of more than ${bytes(DOWNLOAD_MAX)}`);
    await transfer(name, size_bytes, (watch) => download(files.contentUrl(path), visible(name), watch));
  });

/** @param {GuestFiles} files @param {string} directory @param {File[]} chosen */
export function uploadFiles(files, directory, chosen) {
  const run = () =>
    attempt(`Uploaded ${counted(chosen.length, "file")}`, async () => {
      for (const file of chosen)
        await transfer(file.name, file.size, (watch) =>
          upload(files.contentUrl(joinPath(directory, file.name)), file, watch),
        );
    });
  if (chosen.length === 0) return;
  attempt("", async () => {
    const taken = [];
    for (const { name } of chosen) if (await files.find(joinPath(directory, name))) taken.push(name);
    if (taken.length === 0) return run();
    showForm({
      title: `Replace ${counted(taken.length, "file")}`,
      lead: `This folder already has ${taken.join(", ")}.`,
      submit: "Replace",
      isDestructive: true,
      run: async () => void run(),
    });
  });
}

/** @param {GuestFiles} files @param {Entry} entry */
export async function showFile(files, entry) {
  const start = await files.readStart(entry.path, PREVIEW_MAX);
  const text = new TextDecoder().decode(start).replaceAll("\r\n", "\n");
  const save = button("Download", () => (dialog.close(), downloadFile(files, entry)), { icon: "download" });
  const content = start.includes(0)
    ? empty("file", "This is no text", "Download it to look at it.")
    : h("pre", { class: "log", tabindex: 0 }, text || muted("This file is empty."));
  const extent = start.length === PREVIEW_MAX ? `The first ${bytes(PREVIEW_MAX)}` : bytes(start.length);
  const dialog = showDialog(entry.name, [content, h("footer", {}, muted(extent), save)], "large");
}

/** @param {GuestFiles} files @param {string} directory */
export const showFolderForm = (files, directory) =>
  showForm({
    title: "New folder",
    fields: field("Name", input("name", { required: true })),
    submit: "Create",
    run: async ({ name }) => void (await files.ask("mkdir", { path: joinPath(directory, name), parents: false })),
  });

/** @param {GuestFiles} files @param {Entry} entry */
export const showRenameForm = (files, entry) =>
  showForm({
    title: `Rename ${entry.name}`,
    fields: field("New name", input("name", { required: true, value: entry.name })),
    submit: "Rename",
    async run({ name }) {
      const new_path = joinPath(entry.path.slice(0, entry.path.lastIndexOf("/")), name);
      if (await files.find(new_path)) throw new Error(`there is already something called ${name}`);
      await files.ask("rename", { old_path: entry.path, new_path });
    },
  });

/** @param {GuestFiles} files @param {Entry} entry */
export const showRemoveForm = (files, entry) =>
  showForm({
    title: `Delete ${entry.name}`,
    lead: entry.file_type === "directory" ? "The folder goes for good, with all that is in it." : "It goes for good.",
    submit: "Delete",
    isDestructive: true,
    run: async () => void (await files.ask("remove", { path: entry.path, recursive: true })),
  });
