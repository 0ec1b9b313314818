// Reading and changing a sandbox's network policy.
/** @import { Decision, Policy, Rule } from "./types.d.ts" */
import { hasStatus, operate, send, url } from "./client.js";

/** The first segments of a path, up to one that is empty or has an escape, a wildcard or a parameter. */
const PLAIN_SEGMENTS = /^(\/[^/\\?#%;*\s]+(?=\/|$))*\/?/;
/** In a decoded path: a dot segment, a control character or a further escape. No prefix admits those. */
const AMBIGUOUS = /[/\\] *\.[. ]*([/\\;?#]|$)|\p{Cc}|%[\da-f]{2}/iu;
/** The gateway logs no more of a path. */
const LOGGED_PATH_MAX = 512;
const WEB_PORTS = [80, 443];
const CHANGE_ATTEMPTS = 5;

/**
 * @typedef {object} Reading
 * @property {Policy | null} policy null for a sandbox with no network
 * @property {Record<string, string>} unchanged the headers that make a change depend on this policy
 */

/** @param {string} id @returns {Promise<Reading>} */
export async function getPolicy(id) {
  try {
    const response = await send("GET", url`/v1/sandboxes/${id}/network-policy`);
    return { policy: await response.json(), unchanged: { "If-Match": response.headers.get("ETag") ?? "" } };
  } catch (error) {
    if (hasStatus(error, 404)) return { policy: null, unchanged: { "If-None-Match": "*" } };
    throw error;
  }
}

/** Fails with 412 if the policy is no longer the one that was read. @param {string} id @param {Reading} changed */
export const setPolicy = (id, { policy, unchanged }) =>
  operate(
    "PATCH",
    url`/v1/sandboxes/${id}`,
    { network_policy: policy ? { mode: "set", policy } : { mode: "inherit_template_default" } },
    unchanged,
  );

/**
 * Reads the policy anew, and again if someone gets in between, so that what others change stays.
 * @param {string} id @param {(rules: Rule[]) => Rule[]} change
 */
export async function changeAllowed(id, change) {
  for (let attempt = 1; ; attempt++) {
    const reading = await getPolicy(id);
    const policy = reading.policy ?? { egress: { default_action: "deny" } };
    policy.egress.allow = change(policy.egress.allow ?? []);
    try {
      await setPolicy(id, { ...reading, policy });
      return;
    } catch (error) {
      if (!hasStatus(error, 412) || attempt === CHANGE_ATTEMPTS) throw error;
    }
  }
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

/** @param {string} path */
function isAmbiguous(path) {
  try {
    return AMBIGUOUS.test(decodeURIComponent(path));
  } catch {
    return true;
  }
}

/** As much of a logged path as a rule can name. @param {string} logged @returns {Rule} */
function prefixOf(logged) {
  const path = logged.length < LOGGED_PATH_MAX ? logged : logged.replace(/[^/]*$/, "");
  // A rule's slash also stands for the one that npm encodes after a scope.
  const prefix = PLAIN_SEGMENTS.exec(path.replace(/(\/@[^/%]*)%2f/gi, "$1/"))?.[0] ?? "";
  return prefix.length > 1 && !isAmbiguous(path) ? { path_prefix: prefix } : {};
}

/**
 * The rules that would admit what was denied, narrowest first. There are none where a deny rule, the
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
  return method && path ? [{ ...onPort, methods: [method], ...prefixOf(path) }, whole] : [whole];
}
