// Templates, with their releases and their builds.
/** @import { Build, Release, Template } from "../api/types.d.ts" */
import { get, list, send, url } from "../api/client.js";
import { field, input, showForm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { bytes, shape, shortDigest, when } from "../ui/format.js";
import { live } from "../ui/live.js";
import { menuButton } from "../ui/menu.js";
import { button, card, chips, clipped, empty, itemHead, muted, pageHead, row, table } from "../ui/parts.js";
import { go, setTitle } from "../ui/place.js";
import { buildTable, showBuildForm } from "./build.js";
import { showCreateForm } from "./create.js";

/** @param {Build[]} builds */
const buildsCard = (builds) =>
  card(
    "Builds",
    null,
    builds.length > 0
      ? buildTable(builds)
      : empty(
          "layers",
          "No builds since the server started",
          "A build turns a Dockerfile or an image into a template. It needs no Docker.",
        ),
  );

/** @param {Template} template */
const subject = ({ name, built_in, description }) =>
  h(
    "a",
    { class: "subject", href: url`#/templates/${name}` },
    clipped(name),
    built_in && h("small", {}, clipped(`Built in · ${description}`)),
  );

/** @type {import("./frame.js").Page} */
export const templatesPage = ({ signal }) => [
  pageHead(
    "Templates",
    "What sandboxes start from.",
    button("New build", () => showBuildForm(), { icon: "plus", kind: "primary" }),
  ),
  live(
    signal,
    () => /** @type {Promise<[Template[], Build[]]>} */ (Promise.all([list("/v1/templates"), list("/v1/builds")])),
    ([templates, builds]) => [
      table("Templates", templates, ({ name }) => name, [
        ["Name", subject, "wide"],
        ["Tags", ({ tags }) => chips(tags)],
        ["Releases", ({ variants }) => variants.length, "number minor"],
        ["Image", ({ variants }) => variants[0] && bytes(variants[0].artifact_size_bytes), "number minor"],
        ["Updated", ({ updated_at }) => when(updated_at), "minor"],
      ]),
      buildsCard(builds),
    ],
  ).element,
];

/** @param {string} name @param {Release} release */
const showTagForm = (name, release) =>
  showForm({
    title: `Tag ${shortDigest(release.content_hash)}`,
    fields: field(
      "Tag",
      input("tag", { required: true, pattern: "\\w[\\w.\\-]*", placeholder: "latest" }),
      "If another release has this tag, it moves here.",
    ),
    submit: "Tag",
    run: async ({ tag }) =>
      void (await send("PUT", url`/v1/templates/${name}/tags/${tag}`, { json: { release: release.content_hash } })),
  });

/** @param {string} label @param {string} path @param {boolean} isLast */
const showDeleteForm = (label, path, isLast) =>
  showForm({
    title: `Delete ${label}`,
    lead: "No new sandbox can start from it. Existing sandboxes and checkpoints keep working.",
    submit: "Delete",
    isDestructive: true,
    async run() {
      await send("DELETE", path);
      if (isLast) go("#/templates");
      return `Deleted ${label}`;
    },
  });

/** @param {Template} template */
function releaseTable({ name, built_in, variants }) {
  /** @param {Release} release */
  function actions(release) {
    const { reference } = release;
    const label = shortDigest(release.content_hash);
    const path = url`/v1/templates/${name}/releases/${release.content_hash.replace("sha256:", "")}`;
    return row(
      button("New sandbox", () => showCreateForm({ reference, label: reference }), { icon: "plus", kind: "small" }),
      !built_in &&
        menuButton(label, [
          { label: "Tag", icon: "tag", run: () => showTagForm(name, release) },
          {
            label: "Delete",
            icon: "trash",
            run: () => showDeleteForm(label, path, variants.length === 1),
            isDestructive: true,
          },
        ]),
    );
  }
  return table("Releases", variants, ({ content_hash }) => content_hash, [
    ["Digest", ({ content_hash }) => h("code", { title: content_hash }, shortDigest(content_hash))],
    ["Tags", ({ tags }) => (tags.length > 0 ? chips(tags) : muted("None")), "wide"],
    ["Size", ({ resources }) => shape(resources), "minor"],
    ["Image", (release) => bytes(release.artifact_size_bytes), "number minor"],
    ["Built", ({ built_at }) => when(built_at), "minor"],
    ["Actions", actions, "actions"],
  ]);
}

/** @type {import("./frame.js").Page} */
export function templatePage({ signal, id }) {
  const path = url`/v1/templates/${id}`;
  setTitle(id);
  return live(
    signal,
    () => /** @type {Promise<[Template, Build[]]>} */ (Promise.all([get(path), list("/v1/builds")])),
    ([template, builds]) => [
      itemHead(
        "#/templates",
        "Templates",
        h("h1", {}, clipped(template.name)),
        !template.built_in && [
          button("New build", () => showBuildForm(id), { icon: "plus" }),
          menuButton(id, [
            { label: "Delete", icon: "trash", run: () => showDeleteForm(id, path, true), isDestructive: true },
          ]),
        ],
      ),
      template.description && h("p", { class: "muted" }, template.description),
      card("Releases", null, releaseTable(template)),
      !template.built_in && buildsCard(builds.filter(({ name }) => name === id)),
    ],
  ).element;
}
