// Secrets. A value goes to the server, and nothing brings it back.
/** @import { Secret } from "../api/types.d.ts" */
import { list, post, send, serverNow, url } from "../api/client.js";
import { field, input, showForm, side } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { when, words } from "../ui/format.js";
import { live } from "../ui/live.js";
import { menuButton } from "../ui/menu.js";
import { badge, button, chips, clipped, commandLine, empty, muted, pageHead, table } from "../ui/parts.js";

/** @param {Secret} [secret] the one to give a new value */
const showSecretForm = (secret) =>
  showForm({
    title: secret ? `Rotate ${secret.name}` : "New secret",
    fields: [
      !secret && field("Name", input("name", { required: true, placeholder: "model-api" })),
      field(
        "Value",
        input("value", { type: "password", required: true, autocomplete: "new-password" }),
        "It is stored encrypted, and never shown again.",
      ),
      field(
        "Hosts",
        input("hosts", { required: !secret, value: secret?.hosts.join(", "), placeholder: "api.example.com" }),
        "The only hosts that the value is ever sent to.",
      ),
      side(
        field("Expires", input("expires", { type: "datetime-local" })),
        field(
          "Requests a minute",
          input("rate", { type: "number", min: 0, value: secret?.rate_limit_per_minute, placeholder: "No limit" }),
        ),
      ),
    ],
    submit: secret ? "Rotate" : "Save",
    async run({ name, value, hosts, expires, rate }) {
      await post(secret ? url`/v1/secrets/${secret.id}:rotate` : "/v1/secrets", {
        name,
        value,
        hosts: hosts ? words(hosts) : null,
        expires_at: expires ? new Date(expires).toISOString() : null,
        rate_limit_per_minute: Number(rate),
      });
      return secret ? "Running sandboxes now use the new value" : `Saved ${name}`;
    },
  });

/** @param {Secret} secret */
const showDeleteForm = (secret) =>
  showForm({
    title: `Delete ${secret.name}`,
    lead: "No sandbox can send it from then on. A new secret of the same name does not reach existing sandboxes.",
    submit: "Delete",
    isDestructive: true,
    run: async () => void (await send("DELETE", url`/v1/secrets/${secret.id}`)),
  });

/** @param {Secret} secret */
function expiry({ expires_at }) {
  if (!expires_at) return muted("Never");
  return Date.parse(expires_at) < serverNow() ? badge("Expired", "bad") : when(expires_at);
}

/** @param {Secret[]} secrets */
const secretTable = (secrets) =>
  table("Secrets", secrets, ({ id }) => id, [
    [
      "Name",
      ({ name, version }) =>
        h("div", { class: "subject" }, clipped(name, "long"), h("small", {}, `Version ${version}`)),
    ],
    ["Sent to", ({ hosts }) => (hosts.length > 0 ? chips(hosts) : muted("Any host whose rule names it")), "wide"],
    ["Rate limit", ({ rate_limit_per_minute: rate }) => (rate ? `${rate} a minute` : muted("None")), "minor"],
    ["Expires", expiry, "minor"],
    ["Changed", ({ updated_at }) => when(updated_at), "minor"],
    [
      "Actions",
      (secret) =>
        menuButton(secret.name, [
          { label: "Rotate", icon: "refresh", run: () => showSecretForm(secret) },
          { label: "Delete", icon: "trash", run: () => showDeleteForm(secret), isDestructive: true },
        ]),
      "actions",
    ],
  ]);

/** @type {import("./frame.js").Page} */
export const secretsPage = ({ signal }) => [
  pageHead(
    "Secrets",
    "A sandbox gets a placeholder. Its gateway puts the value in on the way out.",
    button("New secret", () => showSecretForm(), { icon: "plus", kind: "primary" }),
  ),
  live(
    signal,
    () => list("/v1/secrets"),
    (secrets) =>
      secrets.length > 0
        ? secretTable(secrets)
        : empty(
            "lock",
            "No secrets yet",
            "Let an agent call an API without ever holding its key. Add one here, or from a shell:",
            commandLine("airlock secret set demo --host api.example.com"),
          ),
  ).element,
];
