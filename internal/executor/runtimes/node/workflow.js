// Serves a workflow: a delivery runs its code, and any other POST starts a run. docs/reference/workflows.md has the protocol.
"use strict";

const http = require("node:http");
const { setImmediate: nextTurn, setTimeout: sleep } = require("node:timers/promises");
const { fail } = require("./failure.js");
const { readBytes } = require("./request.js");
const { Run } = require("./run.js");
const { followRaces } = require("./step.js");

/** @import {Request} from "./request.js" */
/** @import {Response} from "./response.js" */
/** @import {Answer, Workflow} from "./run.js" */

const maxDelivery = 64 << 20;
const maxInput = 1 << 20;
/** How many reports may share a request, and how long each of those may be. */
const mostReports = 32;
const maxShared = 16 << 10;
/** How long a report is repeated, in ms. By then the run's lease has ended. */
const patience = 20_000;

// An instance with an open connection cannot sleep, so an idle one is soon closed.
const agent = new http.Agent({ keepAlive: true, timeout: 2000, maxSockets: 32 });

/**
 * post sends a request to TENON_URL.
 * @param {string} path
 * @param {string | Buffer} body
 * @returns {Promise<{status: number, text: string}>}
 */
function post(path, body) {
  return new Promise((resolve, reject) => {
    const request = http.request(process.env.TENON_URL + path, { method: "POST", agent }, (reply) => {
      let text = "";
      reply.setEncoding("utf8");
      reply.on("data", (chunk) => (text += chunk));
      reply.on("end", () => resolve({ status: reply.statusCode ?? 0, text }));
      reply.on("error", reject);
    });
    request.on("error", reject);
    request.end(body);
  });
}

/**
 * send repeats reports while Tenon cannot record them, so that a step which is done is not run again.
 * @param {string[]} reports
 * @returns {Promise<Answer[]>}
 */
async function send(reports) {
  const body = `[${reports.join(",")}]`;
  const giveUp = Date.now() + patience;
  for (let pause = 10; ; pause = Math.min(2 * pause, 1000)) {
    const { status, text } = await post("/runs/reports", body).catch((error) => ({ status: 503, text: String(error) }));
    if (status === 200) return JSON.parse(text);
    const mayPass = status === 404 || status === 429 || status > 500;
    if (!mayPass || Date.now() > giveUp) {
      throw Object.assign(new Error(`a report got ${status}: ${text}`), { status: mayPass ? 503 : 500 });
    }
    await sleep(pause);
  }
}

/** @type {{reports: string[], answers: Promise<Answer[]>} | undefined} the small reports of this turn of the event loop */
let batch;

/**
 * report lets the runs that are ready together share a request.
 * @param {string} text
 * @returns {Promise<Answer>}
 */
async function report(text) {
  if (text.length > maxShared) return (await send([text]))[0];
  if (!batch || batch.reports.length === mostReports) {
    /** @type {string[]} */
    const reports = [];
    const answers = nextTurn().then(() => {
      if (batch?.reports === reports) batch = undefined;
      return send(reports);
    });
    batch = { reports, answers };
  }
  const { reports, answers } = batch;
  const place = reports.push(text) - 1;
  return (await answers)[place];
}

/**
 * @param {Workflow} workflow
 * @param {Request} request
 * @param {Response} response
 */
async function deliver(workflow, request, response) {
  response.setHeader("X-Fission-Run", "1");
  try {
    const delivery = JSON.parse((await readBytes(request, maxDelivery)).toString());
    const outcome = await new Run(delivery, report).execute(workflow);
    response.statusCode = outcome ? 200 : 204;
    response.end(outcome);
  } catch (error) {
    response.statusCode = Object(error).status ?? 500;
    response.end(String(error));
  }
}

/**
 * @param {Request} request
 * @param {Response} response
 */
async function start(request, response) {
  if (request.method !== "POST") {
    response.writeHead(405, { Allow: "POST", "Content-Type": "text/plain" });
    response.end("This is a workflow. POST its input as JSON to start a run.\n");
    return;
  }
  try {
    const asked = new URLSearchParams(request.url?.split("?")[1]).get("id");
    const given = ["idempotency-key", "x-fission-message-id", "x-fission-invocation-id"].map((name) => request.get(name));
    const id = asked ?? given.find(Boolean) ?? "";
    const { status, text } = await post(`/runs?id=${encodeURIComponent(id)}`, await readBytes(request, maxInput));
    response.writeHead(status, { "Content-Type": status < 400 ? "application/json" : "application/problem+json" }).end(text);
  } catch (error) {
    fail(response, error);
  }
}

/**
 * @param {Workflow | {workflow: Workflow}} exported
 * @returns {(request: Request, response: Response) => Promise<void>}
 */
function adapt(exported) {
  const workflow = typeof exported === "function" ? exported : exported.workflow.bind(exported);
  followRaces();
  return (request, response) => (request.headers["x-fission-run"] ? deliver(workflow, request, response) : start(request, response));
}

module.exports = { adapt };
