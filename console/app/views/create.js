// The form that makes a sandbox.
/** @import { Secret, Template } from "../api/types.d.ts" */
import { list, operate } from "../api/client.js";
import { ruleOfText } from "../api/policy.js";
import { choice, field, input, select, showForm, side } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { words } from "../ui/format.js";
import { go, sandboxHref } from "../ui/place.js";
import { attempt } from "../ui/toast.js";

const DEFAULT_TEMPLATE = "base:latest";

/** @type {[string, string][]} */
const IDLE_CHOICES = [
  ["", "Suspend after 6 hours"],
  ["suspend 10m", "Suspend after 10 minutes, wake on use"],
  ["delete 1h", "Delete after an hour"],
  ["never", "Keep running"],
];

/** @param {string} chosen */
function idleFields(chosen) {
  const [idle_action, idle_timeout] = chosen.split(" ");
  if (chosen === "never") return { auto_lifecycle: {} };
  return chosen ? { idle_action, idle_timeout } : {};
}

/** @param {Secret} secret */
const variableOf = (secret) => secret.name.toUpperCase().replace(/\W/g, "_").replace(/^\d/, "_$&");

/** @param {Secret[]} secrets */
const secretChoices = (secrets) =>
  secrets.length > 0 &&
  h(
    "fieldset",
    {},
    h("legend", {}, "Secrets"),
    secrets.map((secret) =>
      choice(
        { name: secret.id },
        secret.name,
        `A placeholder in $${variableOf(secret)}, for ${secret.hosts.join(", ")}`,
      ),
    ),
  );

/** @param {Record<string, string>} values @param {Secret[]} secrets */
function requestOf(values, secrets) {
  const allow = words(values.hosts).map(ruleOfText);
  return {
    template: values.template,
    name: values.name || null,
    resources: { vcpu: Number(values.vcpu) || null, memory_mib: Number(values.memory) || null },
    network_policy: allow.length > 0 ? { egress: { default_action: "deny", allow } } : null,
    secrets: Object.fromEntries(
      secrets.filter(({ id }) => values[id]).map((secret) => [variableOf(secret), secret.name]),
    ),
    ...idleFields(values.idle),
  };
}

/** @param {{reference: string, label: string}} [source] a release or a checkpoint */
export const showCreateForm = (source) =>
  attempt("", async () => {
    /** @type {[Template[], Secret[]]} */
    const [templates, stored] = await Promise.all([list("/v1/templates"), list("/v1/secrets")]);
    const secrets = stored.filter(({ hosts }) => hosts.length > 0);
    /** @type {[string, string][]} */
    const sources = source
      ? [[source.reference, source.label]]
      : templates.flatMap(({ name, tags }) =>
          tags.map(
            (tag) => /** @type {[string, string]} */ ([`${name}:${tag}`, tag === "latest" ? name : `${name}:${tag}`]),
          ),
        );
    showForm({
      title: "New sandbox",
      fields: [
        side(
          field("Name", input("name", { placeholder: "Optional" })),
          field("Start from", select("template", sources, DEFAULT_TEMPLATE)),
        ),
        side(
          field("vCPUs", input("vcpu", { type: "number", min: 1, placeholder: "As the template" })),
          field("Memory in MiB", input("memory", { type: "number", min: 1, placeholder: "As the template" })),
        ),
        field(
          "Allowed hosts",
          input("hosts", { placeholder: "api.example.com, *.example.org" }),
          "With none, it has no network at all.",
        ),
        field("When idle", select("idle", IDLE_CHOICES)),
        secretChoices(secrets),
      ],
      submit: "Create",
      async run(values) {
        const request = requestOf({ ...values, template: values.template.replace(/:latest$/, "") }, secrets);
        go(sandboxHref((await operate("POST", "/v1/sandboxes", request)).target_id));
      },
    });
  });
