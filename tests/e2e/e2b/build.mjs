// Builds a template from the context that is named, and prints what came of it.
import { Sandbox, Template, waitForFile } from "e2b";

const template = Template({ fileContextPath: process.argv[2] })
  .fromBaseImage()
  .copy("note.txt", "/srv/")
  .runCmd("echo building")
  .setStartCmd("cp /srv/note.txt copied", waitForFile("copied"));
const logs = [];
const built = await Template.build(template, "from-js:v1", {
  cpuCount: 1,
  memoryMB: 512,
  onBuildLogs: (entry) => logs.push(entry.message),
});
await Template.assignTags("from-js:v1", "stable");
const tags = await Template.getTags(built.templateId);
const sandbox = await Sandbox.create("from-js:stable", { allowInternetAccess: false });
try {
  console.log(
    JSON.stringify({
      copied: await sandbox.files.read("copied"),
      logged: logs.includes("building"),
      tags: tags.map(({ tag }) => tag),
    }),
  );
} finally {
  await sandbox.kill();
}
