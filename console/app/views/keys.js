// API keys, of every tenant.
/** @import { Key } from "../api/types.d.ts" */
import { list, post, send, url } from "../api/client.js";
import { choice, field, input, showDialog, showForm, side } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { when } from "../ui/format.js";
import { live } from "../ui/live.js";
import { badge, button, clipped, copyButton, muted, pageHead, row, table } from "../ui/parts.js";

/** @param {Key} key */
const labelOf = (key) => key.name.trim() || `${key.hint}…`;

/** @param {string} key */
function showNewKey(key) {
  const dialog = showDialog("Your new key", [
    h("p", {}, "Copy it now. The server keeps only its hash, so it cannot be shown again."),
    h("div", { class: "command" }, h("code", {}, key), copyButton(key, "the key")),
    h(
      "footer",
      {},
      button("Done", () => dialog.close(), { kind: "primary" }),
    ),
  ]);
}

/** @param {string} ownTenant */
const showKeyForm = (ownTenant) =>
  showForm({
    title: "New key",
    lead: "A key sees only its own tenant's sandboxes, templates and secrets. A new name makes a new tenant.",
    fields: [
      side(
        field("Name", input("name", { placeholder: "ci" })),
        field("Tenant", input("tenant", { required: true, value: ownTenant })),
      ),
      choice({ name: "admin" }, "Admin", "It can make and revoke the keys of every tenant."),
    ],
    submit: "Create",
    async run({ name, tenant, admin }) {
      const { key } = await post("/v1/keys", { name, tenant, admin: Boolean(admin) });
      // Once this form has closed, and given the focus back.
      setTimeout(() => showNewKey(key));
    },
  });

/** @param {Key} key @param {boolean} isOwn */
const showRevokeForm = (key, isOwn) =>
  showForm({
    title: `Revoke ${labelOf(key)}`,
    lead: isOwn
      ? "You are signed in with this key, and will be signed out."
      : "Requests with it are refused from now on. Its tenant's sandboxes keep running.",
    submit: "Revoke",
    isDestructive: true,
    run: async () => void (await send("DELETE", url`/v1/keys/${key.id}`)),
  });

/** @type {import("./frame.js").Page} */
export const keysPage = ({ signal, caller: { key: own } }) => [
  pageHead(
    "Keys",
    "One key serves the API, the command line, E2B's SDKs and this console.",
    button("New key", () => showKeyForm(own.tenant), { icon: "plus", kind: "primary" }),
  ),
  live(
    signal,
    () => list("/v1/keys"),
    (/** @type {Key[]} */ keys) =>
      table("Keys", keys, ({ id }) => id, [
        ["Name", (key) => row(clipped(labelOf(key), "strong"), key.id === own.id && muted("(yours)")), "wide"],
        ["Key", ({ hint }) => h("code", { class: "muted" }, `${hint}…`), "minor"],
        ["Tenant", ({ tenant }) => clipped(tenant, "short")],
        ["Role", ({ admin }) => (admin ? badge("Admin", "info") : badge("Tenant", "plain"))],
        ["Created", ({ created_at }) => when(created_at), "minor"],
        [
          "Actions",
          (key) =>
            button("Revoke", () => showRevokeForm(key, key.id === own.id), {
              kind: "small",
              "aria-label": `Revoke ${labelOf(key)}`,
            }),
          "actions",
        ],
      ]),
  ).element,
];
