// The network: all sandboxes' decisions as a page, and one's policy and decisions as a tab.
import { pageHead } from "../ui/parts.js";
import { decisionLog } from "./decisions.js";
import { policyCard } from "./policy.js";

/** @type {import("./frame.js").Page} */
export const egressPage = ({ signal }) => [
  pageHead("Network", "What sandboxes try to reach, and what their gateways decide, live."),
  ...decisionLog(signal),
];

/** @type {import("./sandbox.js").Tab} */
export function networkTab(signal, current) {
  const { id } = current();
  return [policyCard(signal, id), ...decisionLog(signal, id)];
}
