// The newest decisions of gateways. Repeats are counted, so that one loop cannot fill the list.
/** @import { Decision } from "./types.d.ts" */
import { get, send } from "./client.js";
import { eventsOf } from "./events.js";

export const GROUPS_MAX = 200;

/** @typedef {{key: string, latest: Decision, repeats: number}} Group */

/** @param {Decision} decision */
const keyOf = ({ sandbox_id, action, protocol, host, port, method, path, rule, secret, reason }) =>
  JSON.stringify([sandbox_id, action, protocol, host, port, method, path, rule, secret, reason]);

/** A lookup says nothing new once the connection that followed it is there. @param {Group[]} groups */
function withoutEchoes(groups) {
  const verdictOf = (/** @type {Group} */ { latest }) => `${latest.sandbox_id} ${latest.action} ${latest.host}`;
  const followed = new Set();
  return groups.filter((group) =>
    group.latest.protocol === "dns" ? !followed.has(verdictOf(group)) : followed.add(verdictOf(group)),
  );
}

/**
 * Reports the recent ones and then each change, until the stream ends.
 * @param {Record<string, string>} filters as for /v1/audit
 * @param {AbortSignal} signal
 * @param {(newestFirst: () => Group[]) => void} onChange
 */
export async function followDecisions(filters, signal, onChange) {
  const query = new URLSearchParams({ source: "gateway", ...filters });
  /** Oldest first. @type {Map<string, Group>} */
  const groups = new Map();
  const newestFirst = () => withoutEchoes([...groups.values()].reverse());

  /** @param {Decision} latest */
  function add(latest) {
    const key = keyOf(latest);
    const repeats = (groups.get(key)?.repeats ?? 0) + (latest.count ?? 1);
    groups.delete(key);
    groups.set(key, { key, latest, repeats });
    if (groups.size > GROUPS_MAX) groups.delete(groups.keys().next().value ?? "");
  }

  // The stream comes first, so that nothing falls between it and the page.
  const stream = await send("GET", `/v1/audit/events?${query}`, { signal });
  /** @type {Decision[]} */
  const recent = (await get(`/v1/audit?limit=1000&${query}`, { signal })).data;
  const lastListed = BigInt(recent[0]?.id ?? 0);
  recent.reverse().forEach(add);
  onChange(newestFirst);
  for await (const { id, data } of eventsOf(stream)) {
    if (BigInt(id) <= lastListed) continue;
    add(data);
    onChange(newestFirst);
  }
}
