// A secret and a rule that names it. The sandbox may reach nothing.
import assert from "node:assert/strict";
import { ALL_TRAFFIC, Sandbox, Secret } from "e2b";

const secret = await Secret.create("From-Node", "sk-node-3b7e90c1");
const headers = { Authorization: `Bearer ${Secret.fill(secret.name)}` };
const rules = { "api.example.com": [{ transform: { headers } }] };
const denyOut = [ALL_TRAFFIC];

const sandbox = await Sandbox.create({ network: { denyOut, rules } });
try {
  const { network, allowInternetAccess } = await sandbox.getInfo();
  assert.deepEqual([network.denyOut, network.rules, allowInternetAccess], [denyOut, rules, false]);
  assert.equal((await Secret.update("from-node", "sk-node-5d2a64f8")).version, 2);

  await sandbox.updateNetwork({ denyOut });
  assert.equal((await sandbox.getInfo()).network.rules, undefined);
  assert.equal(await Secret.destroy(secret.secretId), true);
  await assert.rejects(sandbox.updateNetwork({ denyOut, rules }), /no secret has that name/);
} finally {
  await sandbox.kill();
}
console.log("ok");
