// An analysis through the JavaScript SDK. It prints what it has seen.
import { Sandbox } from "@e2b/code-interpreter";

const seen = {};
const sandbox = await Sandbox.create({ allowInternetAccess: false, timeoutMs: 3_600_000 });
try {
  const run = (code, options) => sandbox.runCode(code, { timeoutMs: 600_000, ...options });
  await sandbox.files.write("sales.csv", process.argv[2]);
  await run("import pandas as pd; sales = pd.read_csv('sales.csv')");
  const totals = await run("totals = sales.groupby('city').amount.sum(); totals.to_dict()");
  seen.totals = totals.results[0].json;
  seen.png = (await run("totals.plot.bar();")).results[0].png;
  seen.text = (await run("print('漢' * 50_000, end='')")).logs.stdout.join("");
  seen.languages = (await sandbox.listCodeContexts()).map(({ language }) => language);
} finally {
  await sandbox.kill();
}
console.log(JSON.stringify(seen));
