// A cell is a script, where `import` is no statement. Those that open it become declarations.
"use strict";

const Module = require("node:module");

const GAP = /(?:\s|\/\/.*\n|\/\*(?:(?!\*\/)[^])*\*\/)*/.source;
const STATEMENT = /import\b([\w$\s,{}*]+\bfrom\b)?\s*("[^"]*"|'[^']*');?/.source;
// Sticky, so that it stops at the first other statement and never looks into a string.
const LEADING_IMPORT = new RegExp(`(${GAP})${STATEMENT}`, "gy");
const BINDING = /\*\s*as\s+([\w$]+)|\{[^}]*\}|[\w$]+/g;

// Names are resolved as from a file in the context's directory.
const importer = new Module("cell");
Reflect.get(importer, "_compile").call(
  importer,
  "globalThis[Symbol.for('airlock.import')] = (name) => import(name)",
  `${process.cwd()}/cell.js`,
);

/** @param {RegExpMatchArray} binding */
function patternOf([binding, namespace]) {
  if (namespace) return namespace;
  return binding.startsWith("{") ? binding.replace(/\sas\s/g, ":") : `{ default: ${binding} }`;
}

/** @param {string} code */
function rewriteImports(code) {
  return code.replace(LEADING_IMPORT, (_, gap, clause = "", name) => {
    const loaded = `await globalThis[Symbol.for('airlock.import')](${name})`;
    const patterns = [...clause.replace(/from$/, "").matchAll(BINDING)].map(patternOf);
    const declarations = patterns.map((pattern) => `const ${pattern} = ${loaded};`);
    return gap + (declarations.join("") || `void ${loaded};`);
  });
}

module.exports = { rewriteImports };
