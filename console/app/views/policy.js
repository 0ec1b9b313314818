// A sandbox's network policy, and the forms that change it.
/** @import { Decision, Policy, Rule } from "../api/types.d.ts" */
/** @import { Reading } from "../api/policy.js" */
import { hasStatus, serverNow } from "../api/client.js";
import { changeAllowed, getPolicy, ruleOfText, rulesToAdmit, setPolicy, textOfRule } from "../api/policy.js";
import { choice, field, input, showForm, textArea } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { words } from "../ui/format.js";
import { live } from "../ui/live.js";
import { button, card, chips, facts, iconButton, muted } from "../ui/parts.js";

/** Rules that were added from a denial in this tab, and when. @type {Map<string, number>} */
const admitted = new Map();

/** @param {Decision} decision @param {Rule} rule */
const admissionOf = (decision, rule) => `${decision.sandbox_id} ${textOfRule(rule)}`;

/** @param {Decision} decision */
export const wasAdmitted = (decision) =>
  rulesToAdmit(decision).some((rule) => (admitted.get(admissionOf(decision, rule)) ?? 0) > Date.parse(decision.time));

/** @param {Rule} rule */
function reachOf(rule) {
  if (rule.methods) return `Only this method, on ${rule.path_prefix ? "this path and below it" : "any path"}.`;
  return rule.ports
    ? "Any protocol on this port. Traffic other than HTTP passes unread."
    : "All HTTP and HTTPS requests to this host.";
}

/** @param {Decision} decision @param {() => void} onAdmitted @param {string} [sandboxName] */
export function showAdmitForm(decision, onAdmitted, sandboxName = "this sandbox") {
  const rules = rulesToAdmit(decision);
  showForm({
    title: `Allow a host for ${sandboxName}`,
    lead: "The sandbox chose this name, so read it closely. It will be able to send anything it knows there.",
    fields: rules.map((rule, index) =>
      choice(
        { type: "radio", name: "rule", value: index, checked: index === 0 },
        h("code", {}, textOfRule(rule)),
        reachOf(rule),
      ),
    ),
    submit: "Allow",
    async run(values) {
      const rule = rules[Number(values.rule)];
      await changeAllowed(decision.sandbox_id, (allowed) => [...allowed, rule]);
      admitted.set(admissionOf(decision, rule), serverNow());
      onAdmitted();
      return `Allowed ${textOfRule(rule)}`;
    },
  });
}

/** @param {string} id */
const showAllowForm = (id) =>
  showForm({
    title: "Allow hosts",
    fields: field(
      "Hosts",
      input("hosts", { required: true, placeholder: "api.example.com, *.example.org" }),
      "Names, wildcards, addresses or ranges. For other protocols than HTTP add the port, as in db.example.com:5432.",
    ),
    submit: "Allow",
    run: ({ hosts }) => changeAllowed(id, (allowed) => [...allowed, ...words(hosts).map(ruleOfText)]),
  });

/** @param {string} id @param {Rule} rule */
const showRemoveForm = (id, rule) =>
  showForm({
    title: `Remove ${textOfRule(rule)}`,
    lead: "Open connections that only this rule admits are closed at once.",
    submit: "Remove",
    isDestructive: true,
    async run() {
      await changeAllowed(id, (allowed) => allowed.filter((other) => textOfRule(other) !== textOfRule(rule)));
      admitted.delete(`${id} ${textOfRule(rule)}`);
    },
  });

/** @param {string} id @param {Reading} reading */
const showEditForm = (id, { policy, unchanged }) =>
  showForm({
    title: "Edit the network policy",
    kind: "large",
    fields: field(
      "Policy, in JSON",
      textArea("policy", policy ? JSON.stringify(policy, null, 2) : "", { rows: 20 }),
      "Leave it empty to take the network away.",
    ),
    submit: "Apply",
    async run(values) {
      const changed = values.policy ? JSON.parse(values.policy) : null;
      await setPolicy(id, { policy: changed, unchanged }).catch((error) => {
        if (!hasStatus(error, 412)) throw error;
        throw new Error("someone has changed the policy meanwhile; copy your text, and open this again");
      });
      return "The policy is in force";
    },
  });

/** @param {string} id @param {Policy} policy */
function summary(id, { egress: { allow = [], deny = [], default_action } }) {
  const removable = (/** @type {Rule} */ rule) =>
    h(
      "code",
      { class: "chip", "data-key": textOfRule(rule) },
      textOfRule(rule),
      iconButton("close", `Remove ${textOfRule(rule)}`, () => showRemoveForm(id, rule)),
    );
  return facts([
    ["Allowed", allow.length > 0 && h("span", { class: "chips" }, allow.map(removable))],
    ["Denied", deny.length > 0 && chips(deny.map(textOfRule))],
    ["Other hosts", default_action === "allow" ? "Allowed, unless their address is private" : "Denied"],
  ]);
}

/** @param {AbortSignal} signal @param {string} id */
export const policyCard = (signal, id) =>
  live(
    signal,
    () => getPolicy(id),
    (reading) =>
      card(
        "Policy",
        [
          button("Edit as JSON", () => showEditForm(id, reading), { icon: "pencil", kind: "small" }),
          button("Allow hosts", () => showAllowForm(id), { icon: "plus", kind: "small" }),
        ],
        reading.policy
          ? summary(id, reading.policy)
          : h("p", { class: "more" }, muted("This sandbox has no network. Allow a host to give it one.")),
      ),
  ).element;
