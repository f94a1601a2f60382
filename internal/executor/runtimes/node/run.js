// One delivery of a workflow's run: it replays the journal, runs the new steps, and reports them. Tenon decides all else.
//
// The code is told of one step's end at a time, in the journal's order, and goes as far as it can before the next.
// So it calls its steps in the same order each time, and that order is their number.
"use strict";

const { AsyncLocalStorage } = require("node:async_hooks");
const { setImmediate: quiet } = require("node:timers/promises");
const vm = require("node:vm");
const { hideSecrets, logError } = require("./failure.js");
const { Pending, Step, stepOf, toJSON } = require("./step.js");

/** @import {Entry, Work} from "./step.js" */
/** @typedef {(input: unknown, step: object) => unknown} Workflow */
/** @typedef {{number: number, attempt: number, timeoutMs?: number}} Attempt */
/** @typedef {{stop?: boolean, ended?: Entry[], attempts?: Attempt[], pollMs?: number}} Answer */
/** @typedef {{id: string, key: string, claim: string, input?: unknown, timeoutMs: number, seen: number, steps: Entry[]}} Delivery */
/** @typedef {{retries?: unknown, timeout?: unknown, delay?: unknown}} Options */

const maxValue = 1 << 20;
const maxSteps = 10_000;

/** @type {AsyncLocalStorage<string>} the name of the step whose work is running */
const within = new AsyncLocalStorage();
/** @type {{script: vm.Script, context: vm.Context} | undefined} */
let caller;

/**
 * @param {unknown} value a text, or a number of milliseconds
 * @returns {string | undefined}
 */
function duration(value) {
  if (value === undefined) return undefined;
  return typeof value === "number" ? `${value}ms` : String(value).slice(0, 100) || " ";
}

/**
 * @param {string} text
 * @returns {string} the text as Tenon stores it, with no half of a surrogate pair
 */
function wellFormed(text) {
  return Buffer.from(text).toString();
}

/**
 * @param {unknown} error
 * @returns {{name: string, message: string}}
 */
function described(error) {
  const { name = "Error", message = error } = error instanceof Error ? error : {};
  return { name: String(name).slice(0, 200), message: hideSecrets(String(message)).slice(0, 2000) };
}

/**
 * @param {unknown} value
 * @param {string} field
 * @returns {string} a field for a report or an outcome, or "" for no value
 */
function valueField(value, field) {
  let text;
  try {
    text = toJSON(value);
  } catch (error) {
    throw new Error(`its result is not JSON: ${described(error).message}`, { cause: error });
  }
  if (text && Buffer.byteLength(text) > maxValue) throw new Error("its result has over 1 MiB; store that elsewhere, and return a link");
  return text ? `"${field}":${text}` : "";
}

/**
 * callWithin stops code that has not returned or awaited anything in its time. An endless loop would hold up all runs in the instance.
 * That takes a thread, so it is only for a step that names a timeout.
 * @param {number | undefined} timeoutMs
 * @param {() => unknown} call
 * @returns {unknown}
 */
function callWithin(timeoutMs, call) {
  if (!timeoutMs) return call();
  caller ??= { script: new vm.Script("call()"), context: vm.createContext() };
  caller.context.call = call;
  try {
    return caller.script.runInContext(caller.context, { timeout: timeoutMs, displayErrors: false });
  } catch (error) {
    throw Object(error).code === "ERR_SCRIPT_EXECUTION_TIMEOUT" ? lateError(timeoutMs) : error;
  }
}

/**
 * @param {number} timeoutMs
 * @returns {Error}
 */
function lateError(timeoutMs) {
  return Object.assign(new Error(`the step took longer than its timeout of ${timeoutMs / 1000} s`), { name: "TimeoutError" });
}

class Run {
  /** @type {Step[]} by their numbers, from 1 */
  #steps = [];
  /** @type {Set<Step>} those that have not ended */
  #open = new Set();
  /** @type {Step[]} those that are not in the journal, and have yet to be begun */
  #fresh = [];
  /** @type {Map<string, number>} how often each name has been used */
  #turns = new Map();
  /** @type {string[]} the reports of steps that have yet to be sent */
  #unsent = [];
  /** @type {Set<() => void>} what ends each attempt that is running */
  #running = new Set();
  /** The order of the last step whose end the code has been told of. */
  #told = 0;
  /** When to ask about the steps that wait, if others are running. */
  #pollAt = 0;
  /** @type {{text: string, threw: boolean} | undefined} once the code has returned or thrown */
  #outcome;
  /** @type {string | undefined} what fails the run, whatever its code catches */
  #fault;
  #wake = () => {};
  #delivery;
  #report;
  #journal;
  #endings;

  /**
   * @param {Delivery} delivery
   * @param {(body: string) => Promise<Answer>} report
   */
  constructor(delivery, report) {
    this.#delivery = delivery;
    this.#report = report;
    this.#journal = new Map(delivery.steps.map((entry) => [entry.number, entry]));
    // The next is at the end.
    this.#endings = delivery.steps.filter((entry) => entry.order).reverse();
  }

  /**
   * @param {Workflow} workflow
   * @returns {Promise<string | undefined>} the outcome, unless Tenon has said to stop
   */
  async execute(workflow) {
    void this.#call(workflow);
    try {
      return await this.#drive();
    } finally {
      this.#running.forEach((abort) => abort());
    }
  }

  /** @param {Workflow} workflow */
  async #call(workflow) {
    try {
      const output = await workflow(this.#delivery.input ?? null, this.#methods());
      // Work that the code has asked for is done, even if it has forgotten to await that.
      const forgotten = [...this.#open].filter((step) => step.work && !step.everAwaited);
      if (forgotten.length) await Promise.all(forgotten.map((step) => new Pending(step)));
      try {
        this.#outcome = { text: `{${valueField(output, "output")}}`, threw: false };
      } catch (error) {
        this.#fault ??= `the workflow: ${described(error).message}`;
      }
    } catch (error) {
      const step = stepOf(error);
      if (!step) logError(error); // a step's own has been logged
      this.#outcome = { text: JSON.stringify({ error: described(error), step }), threw: true };
    }
    this.#wake();
  }

  /** @returns {object} what the code knows as `step` */
  #methods() {
    return {
      runId: this.#delivery.id,
      do: (/** @type {string} */ name, /** @type {Options | Work} */ options, /** @type {Work} */ work) =>
        new Pending(typeof options === "function" ? this.#do(name, {}, options) : this.#do(name, options ?? {}, work)),
      sleep: (/** @type {string} */ name, /** @type {unknown} */ length) =>
        new Pending(this.#add("sleep", name, { duration: duration(length) })),
      sleepUntil: (/** @type {string} */ name, /** @type {unknown} */ time) => {
        const date = typeof time === "number" ? new Date(time) : time;
        return new Pending(this.#add("sleep", name, { until: duration(date instanceof Date ? date.toJSON() : (date ?? "")) }));
      },
      waitForEvent: (/** @type {string} */ name, /** @type {Options} */ options = {}) => {
        this.#checkOptions(name, options, ["timeout"]);
        return new Pending(this.#add("event", name, { timeout: duration(options?.timeout) }));
      },
    };
  }

  /**
   * @param {string} name
   * @param {unknown} options
   * @param {string[]} known
   */
  #checkOptions(name, options, known) {
    const other = typeof options === "object" ? Object.keys(options ?? {}).find((key) => !known.includes(key)) : String(options);
    if (other !== undefined) this.#fault ??= `step "${name}" has no option "${other}"; give an object with ${known.join(", ")}`;
  }

  /**
   * @param {string} name
   * @param {Options} options
   * @param {Work} work
   * @returns {Step}
   */
  #do(name, options, work) {
    if (typeof work !== "function") this.#fault ??= `step "${name}" has nothing to do; call step.do(NAME, FUNCTION)`;
    this.#checkOptions(name, options, ["retries", "timeout", "delay"]);
    const step = this.#add("do", name, { retries: options.retries, timeout: duration(options.timeout), delay: duration(options.delay) });
    const turn = (this.#turns.get(name) ?? 0) + 1;
    this.#turns.set(name, turn);
    step.work = work;
    step.key = `${this.#delivery.key}:${encodeURIComponent(wellFormed(step.described.name))}:${turn}`;
    return step;
  }

  /**
   * @param {string} kind
   * @param {string} name
   * @param {object} options
   * @returns {Step}
   */
  #add(kind, name, options) {
    const number = this.#steps.length + 1;
    const step = new Step({ number, kind, name: String(name).slice(0, 1000), after: this.#told, ...options }, () => this.#wake());
    const recorded = this.#journal.get(number);
    const outer = within.getStore();
    if (typeof name !== "string" || !name || [...name].length > 200) {
      this.#fault ??= `step ${number} needs a name of 1 to 200 characters as its first argument`;
    } else if (outer !== undefined) {
      this.#fault ??= `step "${name}" is called within the step "${outer}", which a replay skips; call it after that one`;
      throw new Error(this.#fault); // or the outer step would wait for it until its timeout
    } else if (number > maxSteps) {
      this.#fault ??= `step ${number}, "${name}": a run may have ${maxSteps} steps; have it start another run to go on`;
    } else if (!recorded) {
      this.#fresh.push(step);
    } else if (recorded.kind !== kind || recorded.name !== wellFormed(name)) {
      this.#stray(recorded, `it has called ${kind} "${name}" in its place`);
    } else if (!recorded.order) {
      step.state = "waiting";
    }
    this.#steps.push(step);
    this.#open.add(step);
    this.#wake();
    return step;
  }

  /**
   * @param {Entry} recorded
   * @param {string} instead
   */
  #stray({ number, kind, name }, instead) {
    this.#fault ??= `step ${number}, ${kind} "${name}": the code has taken another path on replay, since ${instead}. ` +
      "Put what can change, such as a clock, a random number or a request, within a step. " +
      "New code must begin with the steps that the run has had";
  }

  /** @returns {Promise<string | undefined>} */
  async #drive() {
    for (;;) {
      await quiet(); // the code has now gone as far as it can
      const unreached = this.#outcome && this.#delivery.steps.find(({ number }) => number > this.#steps.length);
      if (unreached) this.#stray(unreached, "it has ended before that step");
      if (this.#fault || this.#outcome) {
        // A run that fails may be retried, so what is being done is first recorded.
        const unrecorded = this.#unsent.length > 0 || this.#running.size > 0;
        if (this.#fault && !unrecorded) return JSON.stringify({ error: { name: "WorkflowError", message: this.#fault } });
        if (!this.#fault && !(this.#outcome?.threw && unrecorded)) return this.#outcome?.text;
      } else if (this.#endings.length) {
        if (!this.#tellNext()) await this.#change();
        continue;
      } else {
        this.#fresh.splice(0).forEach((step) => this.#begin(step));
      }
      const awaiting = this.#awaiting();
      const mustAsk = awaiting.length > 0 && (!this.#running.size || Date.now() >= this.#pollAt);
      if (!this.#unsent.length && !mustAsk) await this.#change(awaiting.length ? this.#pollAt - Date.now() : undefined);
      else if (!(await this.#ask(awaiting))) return undefined;
    }
  }

  /** @returns {boolean} whether anything has come of it */
  #tellNext() {
    const entry = /** @type {Entry} */ (this.#endings.at(-1));
    const step = this.#steps[entry.number - 1];
    if (!step) {
      const blocker = [...this.#open].find(({ awaited }) => awaited > 0);
      if (blocker) this.#stray(entry, `it waits for "${blocker.described.name}" instead`);
      return Boolean(blocker);
    }
    this.#endings.pop();
    this.#told = entry.order ?? 0;
    this.#open.delete(step);
    step.end(entry);
    return true;
  }

  /** @returns {number[]} the steps that the code awaits, and that wait for a time or an event */
  #awaiting() {
    if (this.#fault || this.#outcome) return [];
    return [...this.#open].filter(({ state, awaited }) => state === "waiting" && awaited > 0).map((step) => step.described.number);
  }

  /**
   * change returns once the code or a step has done something, or after a time.
   * @param {number} [ms]
   * @returns {Promise<void>}
   */
  #change(ms) {
    return new Promise((resolve) => {
      const timer = ms === undefined ? undefined : setTimeout(resolve, Math.max(ms, 1));
      this.#wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }

  /** @param {Step} step */
  #begin(step) {
    if (step.described.kind === "do") {
      this.#attempt(step, 1);
      return;
    }
    step.state = "waiting";
    this.#unsent.push(JSON.stringify(step.described));
  }

  /**
   * attempt runs a step's work. If the step has durations, it first has Tenon read them.
   * @param {Step} step
   * @param {number} attempt
   * @param {boolean} [asked]
   */
  #attempt(step, attempt, asked = false) {
    step.state = "running";
    const { timeout, delay, retries = 0 } = step.described;
    const hasGoodRetries = Number.isInteger(retries) && Number(retries) >= 0 && Number(retries) <= 100;
    const isPlain = timeout === undefined && delay === undefined && hasGoodRetries;
    if (isPlain || asked) void this.#work(step, attempt);
    else this.#unsent.push(JSON.stringify(step.described));
  }

  /**
   * @param {Step} step
   * @param {number} attempt
   */
  async #work(step, attempt) {
    const { name } = step.described;
    const began = Date.now();
    const timeoutMs = step.timeoutMs ?? this.#delivery.timeoutMs;
    const control = new AbortController();
    const context = { key: step.key, attempt, get signal() { return control.signal; } };
    /** @type {NodeJS.Timeout | undefined} */
    let timer;
    const abort = () => {
      clearTimeout(timer);
      control.abort();
    };
    this.#running.add(abort);
    /** @type {{result?: unknown, error?: unknown, threw?: boolean}} */
    const { result, error, threw } = await new Promise((resolve) => {
      timer = setTimeout(() => {
        const late = lateError(timeoutMs);
        resolve({ error: late, threw: true });
        control.abort(late);
      }, timeoutMs);
      const working = within.run(name, async () => callWithin(step.timeoutMs, () => step.work?.(context)));
      working.then((value) => resolve({ result: value }), (cause) => resolve({ error: cause, threw: true }));
    });
    clearTimeout(timer);
    this.#running.delete(abort);
    if (threw) logError(error);
    const failure = threw && { error: described(error), final: Object(error).retry === false };
    const text = JSON.stringify({ ...step.described, attempt, tookMs: Date.now() - began, ...failure });
    try {
      const field = valueField(result, "result");
      this.#unsent.push(field ? `${text.slice(0, -1)},${field}}` : text);
      if (threw) step.state = "waiting"; // for its next attempt, if it has one
    } catch (unfit) {
      this.#fault ??= `step ${step.described.number}, "${name}": ${described(unfit).message}`;
    }
    this.#wake();
  }

  /**
   * ask sends a report, and does what its answer says.
   * @param {number[]} awaiting
   * @returns {Promise<boolean>} whether to go on
   */
  async #ask(awaiting) {
    let size = 0;
    const over = this.#unsent.findIndex((text, i) => (size += Buffer.byteLength(text)) > maxValue && i > 0);
    const steps = this.#unsent.splice(0, over < 0 ? Infinity : over);
    const busy = this.#running.size > 0 || this.#unsent.length > 0 || Boolean(this.#fault);
    const { claim, seen } = this.#delivery;
    // Tenon knows nothing yet of the steps that are left, so it is not asked about any.
    const head = JSON.stringify({ claim, seen, busy, awaiting: this.#unsent.length ? [] : awaiting });
    const { stop, ended = [], attempts = [], pollMs = 0 } = await this.#report(`${head.slice(0, -1)},"steps":[${steps.join(",")}]}`);
    if (stop) return false;
    this.#pollAt = ended.length ? 0 : Date.now() + pollMs;
    this.#delivery.seen = ended.at(-1)?.order ?? seen;
    this.#endings = ended.reverse();
    for (const { number, attempt, timeoutMs } of this.#fault || this.#outcome ? [] : attempts) {
      const step = this.#steps[number - 1];
      step.timeoutMs = timeoutMs;
      this.#attempt(step, attempt, step.state === "running");
    }
    return true;
  }
}

module.exports = { Run };
