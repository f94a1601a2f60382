// The Node runtime: it starts empty, loads one function, and serves it.
//
// Each style but Fission's has an adapter, which is loaded only for such a function.
"use strict";

const http = require("node:http");
const { useCodeCache } = require("./codecache.js");
const { describe, logUncaught, maskPrintedErrors } = require("./failure.js");
const fission = require("./fission.js");
const frameworks = require("./frameworks.js");
const { addressOf } = require("./listen.js");
const { load } = require("./load.js");
const { Request, readBody } = require("./request.js");
const { Response } = require("./response.js");
const { isIdle, noteBackground, onSigterm } = require("./shutdown.js");
const tags = require("./tags.js");

/**
 * @typedef {object} Settings
 * @property {string} [style]
 * @property {number} [timeoutSeconds]
 * @property {number} [memoryMB]
 * @property {string} [workingDir]
 * @property {boolean} [ownNetwork]
 * @property {boolean} [codeCache]
 */

/** @type {import("./load.js").Found | undefined} */
let found;
/** @type {((request: Request, response: Response) => unknown) | undefined} */
let serve;
/** @type {http.Server | undefined} an app's own, which gets all calls */
let app;
let specialized = false;

// The router decides how long a call or an idle connection may last.
const limits = { headersTimeout: 0, keepAliveTimeout: 0, requestTimeout: 0, maxHeaderSize: 1 << 20 };

/**
 * @param {Request} request
 * @param {Response} response
 */
async function specialize(request, response) {
  specialized = true;
  try {
    await readBody(request, 64 << 20);
    const { filepath = `${process.env.USERFUNCVOL ?? "/userfunc"}/user`, functionName = "", variables } =
      /** @type {{filepath?: string, functionName?: string, variables?: object}} */ (request.body || {});
    Object.assign(process.env, variables);
    if (process.env.TENON_CA_FILE) require("./trust.js").trust(process.env.TENON_CA_FILE);
    /** @type {Settings} */
    const settings = JSON.parse(request.get("tenon-settings") ?? "{}");
    const saveCodeCache = settings.codeCache ? useCodeCache(filepath) : undefined;
    found = await load(filepath, functionName, settings);
    saveCodeCache?.();
    const { style, value } = found;
    if (style === "program") {
      app = require("./app.js").adopt(/** @type {http.Server} */ (/** @type {unknown} */ (value)), limits);
      response.set("Tenon-Listens", addressOf(app));
    } else if (style === "server") {
      app = await require("./app.js").takeOver(server, value, limits, intercept);
      response.set("Connection", "close");
    } else {
      const adapter = style === "lambda-v1" ? "lambda" : style;
      serve = (style === "fission" ? fission : require(`./${adapter}.js`)).adapt(value, settings);
    }
    await noteBackground(servers());
    response.status(202).end();
  } catch (error) {
    const cause = describe(error);
    console.error(cause);
    response.status(500).type("text").send(cause);
  }
}

/** unload is for the end of a rehearsal. */
function unload() {
  specialized = false;
  found = undefined;
  serve = undefined;
}

/**
 * @param {http.IncomingMessage} request
 * @returns {boolean}
 */
function isSpecialize({ method, url }) {
  return method === "POST" && (url === "/specialize" || url === "/v2/specialize");
}

/**
 * intercept answers what is for the runtime, once that has its function.
 * @param {http.IncomingMessage} request
 * @param {http.ServerResponse} response
 * @returns {boolean} whether it has
 */
function intercept(request, response) {
  if (isSpecialize(request)) response.writeHead(400).end("This runtime has been given its function already.\n");
  else if (found && request.headers["x-fission-style"]) void describeFunction(request, response, found.style);
  else return false;
  return true;
}

/**
 * @param {http.IncomingMessage} request
 * @param {http.ServerResponse} response
 * @param {string} style
 */
async function describeFunction(request, response, style) {
  if (request.headers["tenon-idle"]) response.setHeader("Tenon-Idle", String(await isIdle(servers())));
  response.writeHead(200, { "X-Fission-Style": style }).end();
}

const server = http.createServer({
  IncomingMessage: Request,
  ServerResponse: /** @type {typeof http.ServerResponse<Request>} */ (/** @type {unknown} */ (Response)),
  ...limits,
});

server.on("request", (request, plain) => {
  const response = /** @type {Response} */ (/** @type {unknown} */ (plain));
  if (specialized && intercept(request, response)) return;
  if (serve) {
    tags.enter(request);
    serve(request, response);
  } else if (isSpecialize(request)) {
    void specialize(request, response);
  } else if (request.url === "/healthz") {
    const rehearsal = !specialized && request.headers["tenon-rehearse"] && require("./rehearse.js").rehearse(server, unload);
    void Promise.resolve(rehearsal).catch(console.error).then(() => response.set("Tenon-Takes", "variables").end());
  } else {
    response.status(500).type("text").send("This runtime has no function yet.\n");
  }
});

server.on("upgrade", (request, socket, head) => {
  tags.enter(request);
  require("./websocket.js").upgrade(request, socket, head, found?.style === "fission" ? found.value : undefined);
});

/** @returns {http.Server[]} those that take calls, the runtime's first */
function servers() {
  return app ? [server, app] : [server];
}

onSigterm(servers);

tags.install();
logUncaught();
maskPrintedErrors();
frameworks.install();
const { TENON_LISTEN_FD: fd, RUNTIME_PORT: port = "8888" } = process.env;
delete process.env.TENON_LISTEN_FD;
server.listen(fd ? { fd: Number(fd), backlog: 4096 } : { port: Number(port), backlog: 4096 });
