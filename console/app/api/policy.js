// Reading and changing a sandbox's network policy.
/** @import { Decision, Policy, Rule } from "./types.d.ts" */
import { get, hasStatus, operate, url } from "./client.js";

const WEB_PORTS = [80, 443];

/** Null for a sandbox with no network. @param {string} id @returns {Promise<Policy | null>} */
export const getPolicy = (id) =>
  get(url`/v1/sandboxes/${id}/network-policy`).catch((error) => {
    if (hasStatus(error, 404)) return null;
    throw error;
  });

/** @param {string} id @param {Policy | null} policy */
export const setPolicy = (id, policy) =>
  operate("PATCH", url`/v1/sandboxes/${id}`, {
    network_policy: policy ? { mode: "set", policy } : { mode: "inherit_template_default" },
  });

/**
 * Reads the policy anew, so that what others have changed since it was shown stays.
 * @param {string} id @param {(rules: Rule[]) => Rule[]} change
 */
export async function changeAllowed(id, change) {
  const policy = (await getPolicy(id)) ?? { egress: { default_action: "deny" } };
  policy.egress.allow = change(policy.egress.allow ?? []);
  await setPolicy(id, policy);
}

/** @param {string} host */
const isAddress = (host) => /^[\d.]+$|:/.test(host);

/**
 * For what an operator types: a name, a wildcard, an address or a range, and perhaps a port.
 * @param {string} text @returns {Rule}
 */
export function ruleOfText(text) {
  if (text.includes("://")) throw new Error(`write only the host of ${text}, as in api.example.com`);
  const [, host = text, port] = /^([^:]+):(\d+)$/.exec(text) ?? [];
  const isRange = host.includes("/") && isAddress(host.split("/")[0]);
  const kind = isRange ? "cidr" : isAddress(host) ? "ip" : host.startsWith("*") ? "wildcard_domain" : "domain";
  return { [kind]: host, ...(port && { ports: [Number(port)] }) };
}

/** @param {Rule} rule */
export function textOfRule(rule) {
  const host = rule.domain ?? rule.wildcard_domain ?? rule.ip ?? rule.cidr;
  const place = `${host}${rule.ports ? `:${rule.ports.join(",")}` : ""}${rule.path_prefix ?? ""}`;
  return rule.methods ? `${rule.methods.join(",")} ${place}` : place;
}

/**
 * The rules that would admit what was denied, widest first. There are none where a deny rule, the
 * ceiling or a private address is the cause. The guest chose the host, so it is never a pattern.
 * @param {Decision} decision @returns {Rule[]}
 */
export function rulesToAdmit({ action, rule, protocol, host, port = 0, method, path }) {
  if (action !== "deny" || !host) return [];
  const named = isAddress(host) ? { ip: host } : { domain: host };
  const onPort = { ...named, ports: [port] };
  if (protocol === "tcp" || protocol === "udp") {
    const isPossible = isAddress(host) || !WEB_PORTS.includes(port);
    return isPossible && (rule === "default" || rule?.startsWith("allow")) ? [onPort] : [];
  }
  // To look up an address as a name must not earn a guest all of its ports.
  if (rule !== "default" || (protocol === "dns" && isAddress(host))) return [];
  const whole = isAddress(host) ? onPort : named;
  return method && path ? [whole, { ...onPort, methods: [method], path_prefix: path }] : [whole];
}
