// What the log and the router are told when a handler fails.
"use strict";

const fs = require("node:fs");
const path = require("node:path");

/** A Refusal is the runtime's own complaint, for which a stack is only noise. */
class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Where the function's code is, which means nothing to its author, and what to show in its place. */
let code = { path: "", shownAs: "" };

/**
 * shortenPaths has errors name the function's files as their author does.
 * @param {string} prefix of their paths
 * @param {string} shownAs
 */
function shortenPaths(prefix, shownAs) {
  code = { path: prefix, shownAs };
}

/**
 * @param {string} text of an error
 * @returns {string} the same, fit for the log
 */
function clean(text) {
  if (!code.path) return hideSecrets(text);
  return hideSecrets(text.replaceAll(`file://${code.path}`, code.path).replaceAll(code.path, () => code.shownAs));
}

/**
 * describe gives an error with the frames that are the user's, and none of the function's secrets.
 * @param {unknown} error
 * @returns {string}
 */
function describe(error) {
  if (error instanceof Refusal) return error.message;
  const ours = (/** @type {string} */ line) => /^\s+at .*node:/.test(line) || line.includes(__dirname + path.sep);
  const lines = require("node:util").inspect(error).split("\n");
  return clean(lines.filter((line) => !ours(line)).join("\n"));
}

/**
 * @param {string} dir
 * @returns {string[]} the lines of every file below dir
 */
function linesBelow(dir) {
  try {
    return fs.readdirSync(dir, { withFileTypes: true }).flatMap((entry) => {
      const name = path.join(dir, entry.name);
      return entry.isDirectory() ? linesBelow(name) : fs.readFileSync(name, "utf8").split("\n");
    });
  } catch {
    return [];
  }
}

/**
 * @param {string} text
 * @returns {string}
 */
function hideSecrets(text) {
  return linesBelow("/secrets")
    .map((line) => line.trim())
    .filter((line) => line.length >= 4)
    .sort((a, b) => b.length - a.length)
    .reduce((rest, secret) => rest.replaceAll(secret, "[secret]"), text);
}

/**
 * logError writes an error to the function's log. Whatever the runtime logs of the function's errors goes through here.
 * @param {unknown} error
 */
function logError(error) {
  console.error(describe(error));
}

/**
 * logUncaught takes over Node's last report, of an exception or a rejection that nothing handles.
 * Node's own would show the function's secrets, and would not be tagged with its call.
 */
function logUncaught() {
  process.on("uncaughtExceptionMonitor", () => {
    // The listener is added only now, since libraries act on whether the process has one.
    if (process.listenerCount("uncaughtException") || process.hasUncaughtExceptionCaptureCallback()) return;
    process.once("uncaughtException", (error) => {
      console.error("The instance ends on an uncaught %s", describe(error));
      process.exit(1);
    });
  });
}

/**
 * maskPrintedErrors keeps the function's secrets out of the exceptions that are given to console.error,
 * which is how Express and Koa report a handler's. Other text is printed as it is.
 */
function maskPrintedErrors() {
  const print = console.error;
  const isException = (/** @type {unknown} */ value) => value instanceof Error || (typeof value === "string" && /\n +at /.test(value));
  console.error = (...args) => {
    if (args.some(isException)) print("%s", clean(require("node:util").format(...args)));
    else print(...args);
  };
}

/**
 * report logs the error whole, and returns the body of a 500 with its message.
 * Routers know that body by its first words, and keep it from outside callers.
 * @param {unknown} error
 * @returns {string}
 */
function report(error) {
  logError(error);
  const cause = error instanceof Error && !(error instanceof Refusal) ? String(error) : describe(error);
  return `The function failed: ${hideSecrets(cause).slice(0, 1024)}\n`;
}

/**
 * fail answers a call that has thrown, or whose request is refused.
 * @param {import("node:http").ServerResponse} response
 * @param {unknown} error
 */
function fail(response, error) {
  const refused = error instanceof Refusal && error.status < 500;
  const body = refused ? `${error.message}\n` : report(error);
  if (response.headersSent) {
    if (!response.writableEnded) response.destroy(); // so that a part is not taken for the whole
    return;
  }
  for (const name of response.getHeaderNames()) response.removeHeader(name);
  response.writeHead(refused ? error.status : 500, { "Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff" });
  response.end(body);
}

module.exports = { Refusal, describe, fail, hideSecrets, logError, logUncaught, maskPrintedErrors, report, shortenPaths };
