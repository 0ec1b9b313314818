// tour.py, for the JavaScript SDK.
import { Sandbox } from "e2b";

const metadata = { tour: crypto.randomUUID() };
const seen = {};
const sandbox = await Sandbox.create({
  envs: { WHO: "world" },
  metadata,
  allowInternetAccess: false,
});
try {
  await sandbox.setTimeout(600_000);
  await sandbox.files.write("notes/hello.txt", "hello ≤ ");
  await sandbox.commands.run("printf $WHO >>notes/hello.txt");
  const sleeper = await sandbox.commands.run("sleep 300", { background: true });
  await sleeper.disconnect();

  await sandbox.pause();
  const listed = await Sandbox.list({ query: { metadata } }).nextItems();
  seen.listed = listed.map(({ state }) => state);

  const again = await Sandbox.connect(sandbox.sandboxId);
  seen.text = await again.files.read("notes/hello.txt");
  seen.names = (await again.files.list("notes")).map(({ name }) => name);
  seen.killed = await again.commands.kill(sleeper.pid);
  seen.running = [await again.isRunning()];
} finally {
  await sandbox.kill();
}
seen.running.push(await sandbox.isRunning());
console.log(JSON.stringify(seen));
