// A sandbox's files. Nothing here asks by itself, since that would keep the sandbox awake.
/** @import { Entry } from "../api/types.d.ts" */
import { url } from "../api/client.js";
import { GuestFiles } from "../api/files.js";
import { choice } from "../ui/dialog.js";
import { h, update } from "../ui/dom.js";
import { bytes, when } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { live } from "../ui/live.js";
import { menuButton } from "../ui/menu.js";
import { button, clipped, empty, filterBox, iconButton, muted, row, table } from "../ui/parts.js";
import { currentPlace, go, sandboxHref } from "../ui/place.js";
import { refreshAll, successiveSignals } from "../ui/refresh.js";
import { attempt } from "../ui/toast.js";
import { downloadFile, showFile, showFolderForm, showRemoveForm, showRenameForm, uploadFiles } from "./file_actions.js";

const ROWS_MAX = 500;
const ICONS = /** @type {const} */ ({ directory: "folder", symlink: "link", file: "file", other: "file" });

/** @param {number} mode */
const permissions = (mode) =>
  [..."rwxrwxrwx"].map((letter, place) => (mode & (0o400 >> place) ? letter : "-")).join("");

/** @param {Entry} a @param {Entry} b */
const foldersFirst = (a, b) => Number(b.file_type === "directory") - Number(a.file_type === "directory");

/** @param {GuestFiles} files @param {string} path */
const hrefOf = (files, path) => sandboxHref(files.sandboxId, "files") + url`?path=${path}`;

/** @param {GuestFiles} files @param {string} directory */
function trail(files, directory) {
  const names = directory.split("/").filter(Boolean);
  const step = (/** @type {string} */ name, /** @type {number} */ index) => [
    index > 0 && muted("/"),
    h("a", { href: hrefOf(files, `/${names.slice(0, index + 1).join("/")}`) }, clipped(name, "short")),
  ];
  return [h("a", { href: hrefOf(files, "/"), "aria-label": "Root folder" }, "/"), ...names.flatMap(step)];
}

/** @param {GuestFiles} files @param {Entry} entry */
function nameCell(files, entry) {
  const open = () =>
    attempt("", async () => {
      if (entry.file_type === "symlink" && (await files.leadsToFolder(entry.path))) go(hrefOf(files, entry.path));
      else await showFile(files, entry);
    });
  const label = [
    icon(ICONS[entry.file_type]),
    clipped(entry.name.replaceAll("\n", "\\n").replaceAll("\t", "\\t")),
    entry.symlink_target && clipped(`→ ${entry.symlink_target}`, "muted"),
  ];
  if (entry.file_type === "directory") return h("a", { class: "entry folder", href: hrefOf(files, entry.path) }, label);
  return entry.file_type === "other"
    ? h("span", { class: "entry muted" }, label)
    : h("button", { class: "entry", onclick: open }, label);
}

/** @param {GuestFiles} files @param {Entry[]} entries */
const listing = (files, entries) => [
  table("Files", entries.toSorted(foldersFirst).slice(0, ROWS_MAX), ({ path }) => path, [
    ["Name", (entry) => nameCell(files, entry), "wide"],
    ["Size", (entry) => entry.file_type === "file" && bytes(entry.size_bytes), "number"],
    ["Permissions", ({ mode }) => h("code", { class: "muted" }, permissions(mode)), "minor"],
    ["Modified", (entry) => when(entry.modified_at), "minor"],
    [
      "Actions",
      (entry) =>
        row(
          entry.file_type === "file" &&
            iconButton("download", `Download ${entry.name}`, () => downloadFile(files, entry)),
          menuButton(entry.name, [
            { label: "Rename", icon: "pencil", run: () => showRenameForm(files, entry) },
            { label: "Delete", icon: "trash", run: () => showRemoveForm(files, entry), isDestructive: true },
          ]),
        ),
      "actions",
    ],
  ]),
  entries.length > ROWS_MAX &&
    h("p", { class: "muted more" }, `These are the first ${ROWS_MAX} of ${entries.length}. Filter to find the others.`),
];

/** @type {import("./sandbox.js").Tab} */
export function filesTab(signal, current) {
  const files = new GuestFiles(current().id);
  const nextSignal = successiveSignals(signal);
  const crumbs = h("nav", { class: "row trail", "aria-label": "Folder" });
  const content = h("div", { tabindex: -1 });
  const filter = filterBox("Filter by name", () => region.redraw());
  let directory = ".";
  /** @type {{redraw: () => void}} */
  let region;

  async function load() {
    const path = currentPlace().query.get("path") ?? (await files.home());
    directory = path;
    update(crumbs, trail(files, path));
    return files.list(path);
  }

  /** @param {Entry[]} entries */
  function draw(entries) {
    const chosen = entries.filter(({ name }) => filter.matches(name));
    if (chosen.length > 0) return listing(files, chosen);
    return entries.length > 0
      ? empty("search", "Nothing matches", "No name in this folder holds that text.")
      : empty("folder", "This folder is empty", "Drop files here to upload them.");
  }

  function showFolder() {
    const hadFocus = content.contains(document.activeElement);
    const folder = live(nextSignal(), load, draw, { everyMs: Infinity });
    region = folder;
    filter.clear();
    content.replaceChildren(folder.element);
    if (hadFocus) content.focus();
  }

  /** @param {{target: HTMLInputElement}} event */
  function onRootChange({ target }) {
    files.user = target.checked ? "root" : undefined;
    refreshAll();
  }

  /** @param {DragEvent} event */
  function onDrag(event) {
    event.preventDefault();
    element.classList.toggle("dropping", event.type === "dragover");
    if (event.type === "drop") uploadFiles(files, directory, [...(event.dataTransfer?.files ?? [])]);
  }

  const picker = h("input", { type: "file", multiple: true, hidden: true });
  picker.onchange = () => {
    uploadFiles(files, directory, [...(picker.files ?? [])]);
    picker.value = "";
  };
  const tools = row(
    choice({ onchange: onRootChange }, "As root"),
    filter.element,
    iconButton("refresh", "Refresh", refreshAll),
    button("New folder", () => showFolderForm(files, directory), { icon: "plus" }),
    button("Upload", () => picker.click(), { icon: "upload", kind: "primary" }),
  );
  const element = h(
    "section",
    { class: "card files", ondragover: onDrag, ondragleave: onDrag, ondrop: onDrag },
    h("header", {}, crumbs, tools),
    picker,
    content,
  );
  addEventListener("hashchange", showFolder, { signal });
  showFolder();
  return element;
}
