// Loads what an entry point names, and tells its style.
"use strict";

const fs = require("node:fs");
const http = require("node:http");
const Module = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { extensions, findEntry, isFile } = require("./entry.js");
const { Refusal, shortenPaths } = require("./failure.js");
const home = require("./home.js");
const { Listeners } = require("./listen.js");
const { Startup } = require("./startup.js");

/** @typedef {(...args: unknown[]) => unknown} Handler */
/** @typedef {Record<string, unknown> & {default?: Record<string, unknown>}} Exports */
/** @typedef {{style: string, value: Handler}} Found the value of an app may be an object */

/** The ways in which a module asks whether it is the one that Node was started with. */
const asksIfMain = /require\.main|module\.parent|process\.argv\[1\]/;
/** A module that has exports, and listens only if it is given a port, is given none. */
const asksForPort = /if \(process\.env\.PORT\)/;
const defaultPort = "8080";

/**
 * takeForModule is for a Node that would judge a file by its name or its package.json.
 * The code is read-only, so the file cannot be given another name.
 * @param {string} url
 */
function takeForModule(url) {
  const hook = `export const load = (url, context, next) =>
    next(url, url === ${JSON.stringify(url)} ? { ...context, format: "module" } : context);`;
  Module.register(`data:text/javascript,${encodeURIComponent(hook)}`);
}

/**
 * requireAsMain evaluates a file, perhaps for the second time, as `node FILE` would.
 * @param {string} file
 * @returns {Exports}
 */
function requireAsMain(file) {
  const main = new Module(file);
  process.argv[1] = file;
  process.mainModule = main;
  require.cache[file] = main;
  try {
    Object(main).load(file);
  } catch (error) {
    delete require.cache[file];
    throw error;
  }
  return main.exports;
}

/**
 * importFile tries require first, as it is several times quicker than import.
 * @param {string} file
 * @param {boolean} asMain
 * @returns {Promise<Exports>}
 */
async function importFile(file, asMain) {
  if (isFile(`${file}.map`)) process.setSourceMapsEnabled(true); // which slows every require
  try {
    return asMain ? requireAsMain(file) : require(file);
  } catch (error) {
    const { code = "", message = "" } = /** @type {NodeJS.ErrnoException} */ (error ?? {});
    const isModule = error instanceof SyntaxError && /import statement|token 'export'|import\.meta|top level bodies/.test(message);
    if (!isModule && code !== "ERR_REQUIRE_ESM" && code !== "ERR_REQUIRE_ASYNC_MODULE") throw error;
    const url = pathToFileURL(file).href;
    if (isModule) takeForModule(url);
    return import(url);
  }
}

/**
 * styleOf returns the style that a value certainly has, or "fission" for any other function.
 * @param {unknown} value
 * @returns {string | undefined}
 */
function styleOf(value) {
  const has = (/** @type {string[]} */ ...methods) => methods.every((name) => typeof Object(value)[name] === "function");
  // Express, Koa and Fastify, in that order.
  if (has("use", "handle") || has("use", "callback") || has("ready", "routing") || value instanceof http.Server) return "server";
  if (typeof value === "function") return "fission";
  if (has("fetch")) return "fetch";
  return has("workflow") ? "workflow" : undefined;
}

/**
 * @param {Exports} exported
 * @param {string} name of the export, or ""
 * @param {string} [style]
 * @returns {Found | undefined}
 */
function choose(exported, name, style) {
  const named = (/** @type {string} */ key) => [exported?.[key], exported?.default?.[key]];
  const byDefault = !name || extensions.includes(`.${name}`);
  const candidates = [...(name ? named(name) : []), ...(byDefault && style?.startsWith("lambda") ? named("handler") : [])];
  if (byDefault) {
    const apps = [...named("app"), ...named("server")].filter((value) => styleOf(value) !== "fission");
    // The module itself comes late unless it is a function, since it may export something called fetch.
    candidates.push(typeof exported === "function" && exported, exported?.default, exported?.default?.default, exported, ...apps);
  }
  // A plain function can be called in any style.
  const value = candidates.find((each) => (style ? [style, "fission"].includes(styleOf(each) ?? "") : styleOf(each)));
  return value ? { style: style || (styleOf(value) ?? ""), value: /** @type {Handler} */ (value) } : undefined;
}

/**
 * serves tells whether a server is an app's, and not one beside it, as for metrics.
 * @param {http.Server} server
 * @param {unknown} app
 * @returns {boolean}
 */
function serves(server, app) {
  if (server === app || server === Object(app).server) return true;
  // Koa makes a new listener for each server, which only its name gives away.
  return server.listeners("request").some((listener) => listener === app || (Object(app).callback && listener.name === "handleRequest"));
}

/**
 * evaluate runs a module, and returns what it has to serve. That is its server, in the style "program", if it listens.
 * @param {string} file
 * @param {string} name of the export, or ""
 * @param {string | undefined} style
 * @param {Listeners} listeners
 * @returns {Promise<Found>}
 */
async function evaluate(file, name, style, listeners) {
  const mayListen = ["", "server", "program"].includes(style ?? "");
  const text = mayListen || style === "fetch" ? fs.readFileSync(file, "utf8") : "";
  const asMain = style === "program" || (mayListen && !/\bexports?\b/.test(text));
  if (asMain || (mayListen && !asksForPort.test(text))) process.env.PORT ??= defaultPort;
  const listeningWorker = home.prepare(file, text, style);
  const startup = new Startup();
  if (!asMain && text.includes(".listen(") && !asksIfMain.test(text)) startup.watchPromises(path.basename(file));
  try {
    const exported = await importFile(file, asMain);
    const found = style === "program" ? undefined : (choose(exported, name, style) ?? choose({ default: listeningWorker() }, name, style));
    // Hono and its like export an app with fetch, which they may serve by themselves.
    const servesItself = mayListen && found?.style === "fetch" && "use" in found.value && listeners.any;
    if (found && found.style !== "server" && !servesItself) return found;
    if (!found && style !== "program" && (name || !mayListen)) throw noHandler(exported, name, style);
    if (!found && !asMain && !listeners.any && (asksIfMain.test(text) || asksForPort.test(text))) {
      process.env.PORT ??= defaultPort;
      await importFile(file, true);
    }
    const isItsServer = (/** @type {http.Server} */ server) => !found || servesItself || serves(server, found.value);
    const server = await startup.wait(() => listeners.find(isItsServer), Boolean(found) && !servesItself);
    if (server) return { style: "program", value: /** @type {Handler} */ (/** @type {unknown} */ (server)) };
    if (found) return found;
    if (style === "program") throw new Refusal(500, "The module does not listen. Have it call listen(process.env.PORT), or give --style.");
    throw noHandler(exported, name, style);
  } finally {
    startup.end();
  }
}

/**
 * @param {Exports} exported
 * @param {string} name
 * @param {string} [style]
 * @returns {Refusal}
 */
function noHandler(exported, name, style) {
  const has = Object.keys(exported ?? {}).join(", ") || "nothing by name";
  const wanted = name ? `function "${name}"` : "handler";
  return new Refusal(500, `The code exports no ${wanted}${style ? ` of the style ${style}` : ""}; it exports ${has}. ` +
    "As the default, export a function, an object with fetch or workflow, or an Express, Koa or Fastify app or http.Server; or listen on $PORT. " +
    "For another export set the entry point to FILE.EXPORT, and for a handler from AWS Lambda add --style lambda.");
}

/**
 * @param {string} code a file or a directory
 * @param {string} entry "", "file" or "file.export"
 * @param {import("./server.js").Settings} settings without a style, the code has the one that it shows
 * @returns {Promise<Found>}
 */
async function load(code, entry, { style, workingDir = "", ownNetwork = false }) {
  const { file, name, stem } = findEntry(code, workingDir, entry);
  const before = process.cwd();
  if (file !== code) {
    shortenPaths(fs.realpathSync(code) + path.sep, "");
    if (style !== "fission" || workingDir) process.chdir(path.join(code, workingDir)); // where an app looks for its files
  } else if (stem) {
    // A lone file is stored without its name, which only the entry point keeps.
    shortenPaths(file, path.extname(stem) ? stem : `${stem}.js`);
  }
  const listeners = new Listeners(ownNetwork);
  const found = await evaluate(fs.realpathSync(file), name, style, listeners);
  if (found.style !== "server" && found.style !== "program") listeners.release();
  if (found.style === "fission" && !workingDir) process.chdir(before);
  return found;
}

module.exports = { load };
