// Waits for a script's path and variables on descriptor 3, and runs it as Node would.
"use strict";

const { Console } = require("node:console");
const fs = require("node:fs");
const Module = require("node:module");
const { Writable } = require("node:stream");
const vm = require("node:vm");

/**
 * @param {string} text
 * @returns {boolean} false if it has import, export or a top-level await, or is no JavaScript at all
 */
function isCommonJS(text) {
  try {
    vm.compileFunction(text, ["exports", "require", "module", "__filename", "__dirname"]);
    return true;
  } catch {
    return false;
  }
}

// Node loads and compiles these at their first use, which is better now than when a caller waits.
new Console(new Writable({ write: (_chunk, _encoding, done) => done() })).log(1, "warm", {});
process.stdout.write("");
process.stderr.write("");
isCommonJS("");

const [path, ...variables] = fs.readFileSync(3, "utf8").split("\0").slice(0, -1);
fs.closeSync(3);
for (const variable of variables) {
  const equals = variable.indexOf("=");
  process.env[variable.slice(0, equals)] = variable.slice(equals + 1);
}
if (path) {
  process.argv[1] = path;
  if (!isCommonJS(fs.readFileSync(path, "utf8"))) {
    process.argv[1] = path.replace(/\.cjs$/, ".mjs");
    fs.renameSync(path, process.argv[1]);
    Object(globalThis).require = Module.createRequire(path); // scripts often have both require and await
  }
  Module.runMain();
}
