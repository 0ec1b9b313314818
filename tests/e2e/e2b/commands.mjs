// Commands and a terminal through the JavaScript SDK. Prints what it saw, for the test to judge.
import { Sandbox } from "e2b";

const [id, printText] = process.argv.slice(2);
const { commands, pty } = await Sandbox.connect(id);

const attempts = [
  commands.run("exit 1"),
  commands.run("true", { user: "nobody-here" }),
  commands.run("true", { cwd: "/no/such" }),
  commands.connect(999999),
  commands.run("sleep 300", { timeoutMs: 500 }),
];
const failures = (await Promise.allSettled(attempts)).map((attempt) => attempt.reason?.name);
const text = (await commands.run(printText)).stdout;

const cat = await commands.run("cat", { background: true, stdin: true });
const listed = (await commands.list()).find(({ pid }) => pid === cat.pid).args;
await cat.sendStdin("hello");
const input = commands.streamInput(cat.pid);
await input.send(", ");
await input.send("streamed");
await input.close();
await cat.closeStdin();
const echoed = (await cat.wait()).stdout;
const killedAgain = await cat.kill();

const pieces = [];
const terminal = await pty.create({ cols: 80, rows: 24, onData: (piece) => pieces.push(piece) });
await pty.resize(terminal.pid, { cols: 100, rows: 30 });
await pty.sendInput(terminal.pid, Buffer.from("echo =$(stty size)=; exit\n"));
await terminal.wait();
const [, size] = Buffer.concat(pieces).toString().match(/=(\d+ \d+)=/);

console.log(JSON.stringify({ text, failures, listed, echoed, killedAgain, size }));
