// Evaluates the cells of foreign.py as a browser's console does: with await at the top level, and
// with declarations that a later cell may repeat.
"use strict";

const fs = require("node:fs");
const { Session } = require("node:inspector");
const { createRequire } = require("node:module");
const readline = require("node:readline");
const util = require("node:util");
const vm = require("node:vm");

const { rewriteImports } = require("./imports.js");

/** @typedef {import("node:inspector").Runtime.RemoteObject} RemoteObject */
/** @typedef {Record<string, string>} Variables */

const replies = Number(process.argv[2]);
const session = new Session();
const interruptible = new vm.Script("run()");
const outside = vm.createContext();

/** @type {(reason: Error) => void} */
let abandon = () => {};

/**
 * The value that the inspector describes.
 * @param {RemoteObject} remote
 * @returns {unknown}
 */
function valueOf({ objectId, value, unserializableValue }) {
  const key = Symbol.for("airlock.value");
  session.post("Runtime.evaluate", { expression: "globalThis", objectGroup: "cell" }, (_, global) =>
    session.post("Runtime.callFunctionOn", {
      objectId: global.result.objectId,
      functionDeclaration: "function (value) { this[Symbol.for('airlock.value')] = value }",
      arguments: [{ objectId, value, unserializableValue }],
    }),
  );
  const found = Reflect.get(globalThis, key);
  Reflect.deleteProperty(globalThis, key);
  return found;
}

/**
 * @param {string} expression
 * @returns {Promise<unknown>}
 */
function evaluate(expression) {
  return new Promise((resolve, reject) => {
    const request = { expression, replMode: true, awaitPromise: true, objectGroup: "cell" };
    abandon = reject;
    outside.run = () =>
      session.post("Runtime.evaluate", request, (error, reply) =>
        setImmediate(() => {
          if (error) reject(error);
          else if (reply.exceptionDetails) reject(valueOf(reply.result));
          else Promise.resolve(valueOf(reply.result)).then(resolve, reject);
        }),
      );
    interruptible.runInContext(outside, { breakOnSigint: true });
  });
}

/**
 * @param {unknown} value
 * @returns {Record<string, unknown>}
 */
function bundleOf(value) {
  const text = { "text/plain": typeof value === "string" ? value : util.inspect(value) };
  if (!Array.isArray(value) && value?.constructor !== Object) return text;
  try {
    return { ...text, "application/json": JSON.parse(JSON.stringify(value)) };
  } catch {
    return text; // It has a cycle or a BigInt.
  }
}

/** @param {unknown} thrown */
function errorOf(thrown) {
  if (!util.types.isNativeError(thrown))
    return { ename: "Error", evalue: util.format(thrown), traceback: [] };
  const lines = String(thrown.stack).split("\n");
  const ours = lines.findIndex((line) => line.includes("node:inspector"));
  const traceback = ours < 0 ? lines : lines.slice(0, ours);
  return { ename: String(thrown.name), evalue: String(thrown.message), traceback };
}

/** @param {{code: string, lasting: Variables, passing: Variables}} cell */
async function run({ code, lasting, passing }) {
  Object.assign(process.env, lasting);
  const before = { ...process.env };
  Object.assign(process.env, passing);
  try {
    const value = await evaluate(rewriteImports(code));
    return value === undefined ? {} : { result: bundleOf(value) };
  } catch (thrown) {
    return { error: errorOf(thrown) };
  } finally {
    session.post("Runtime.releaseObjectGroup", { objectGroup: "cell" });
    for (const name of Object.keys(passing)) {
      if (name in before) process.env[name] = before[name];
      else delete process.env[name];
    }
  }
}

session.connect();
Object.assign(globalThis, { require: createRequire(`${process.cwd()}/`) });
process.on("SIGINT", () => abandon(new Error("the cell was interrupted")));
process.on("uncaughtException", (error) => console.error(error));
readline
  .createInterface({ input: process.stdin })
  .on("line", async (line) => {
    fs.writeFileSync(replies, `${JSON.stringify(await run(JSON.parse(line)))}\n`);
  })
  .on("close", () => process.exit());
