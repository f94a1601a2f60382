// Has V8 use what an earlier instance of this code has compiled, or else save what it compiles. That needs Node 22.
"use strict";

const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");

// These are also in backend/process/codecache.go.
const offered = "/tmp/.tenon-code-cache";
const kept = "node_modules/.cache/tenon";

/**
 * @param {string} code a file or a directory
 * @returns {() => void} to be called once the code has been loaded
 */
function useCodeCache(code) {
  const { enableCompileCache, flushCompileCache } = Object(Module);
  if (!flushCompileCache || !fs.existsSync(path.join(code, "node_modules"))) return () => {};
  const isKept = fs.existsSync(path.join(code, kept));
  enableCompileCache(isKept ? path.join(code, kept) : offered);
  return isKept ? () => {} : flushCompileCache;
}

module.exports = { useCodeCache };
