// Files through the JavaScript SDK. Prints what it saw, for the test to judge.
import { Sandbox } from "e2b";

const [id, here] = process.argv.slice(2);
const sandbox = await Sandbox.connect(id);
const { files } = sandbox;

const events = [];
let onWrite;
const written = new Promise((resolve) => (onWrite = resolve));
const watcher = await files.watchDir(here, ({ type, name }) => {
  events.push(`${type} ${name}`);
  if (type === "write") onWrite();
});
await files.write(`${here}/empty`, "");
await written;
await watcher.stop();

await files.write([
  { path: `${here}/form/数据 1`, data: "one" },
  { path: `${here}/form/removed`, data: new Blob(["two"]) },
]);
await files.remove(`${here}/form/removed`);
await files.write(`${here}/gzip`, new Blob(["≤", "≤"]).stream(), { gzip: true });

const form = new FormData();
form.append("file", "lent");
await fetch(await sandbox.uploadUrl(`${here}/signed +`), { method: "POST", body: form });
const url = await sandbox.downloadUrl(`${here}/form/数据 1`, { useSignatureExpiration: 600 });
const lent = await (await fetch(url)).text();

const listed = (await files.list(here, { depth: 2 })).filter(({ type }) => type === "file");
const contents = Object.fromEntries(
  await Promise.all(
    listed.map(async ({ path }) => [path.slice(here.length + 1), await files.read(path)]),
  ),
);

const attempts = [
  files.read(`${here}/missing`),
  files.getInfo(`${here}/missing`),
  files.watchDir(`${here}/missing`, () => {}),
  files.read(here),
  files.list(here, { user: "nobody-here" }),
];
const failures = (await Promise.allSettled(attempts)).map((attempt) => attempt.reason?.name);

console.log(JSON.stringify({ contents, events, failures, lent }));
