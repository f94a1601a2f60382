// A step of a workflow, as its code sees it: a promise that knows whether the code is waiting for it.
"use strict";

/**
 * @typedef {object} Entry a step as the journal has it
 * @property {number} number
 * @property {string} kind
 * @property {string} name
 * @property {number} [order]
 * @property {unknown} [result]
 * @property {{name: string, message: string}} [error]
 */

/** @typedef {(context: {key: string, attempt: number, signal: AbortSignal}) => unknown} Work */

/** @type {WeakMap<object, number>} the step that has thrown each error */
const thrownBy = new WeakMap();

class Step {
  /** @type {"new" | "running" | "waiting" | "ended"} */
  state = "new";
  /** How many parts of the code wait for it. Without any, it takes no event, and does not keep its run from going on. */
  awaited = 0;
  everAwaited = false;
  /** @type {Work | undefined} */
  work;
  key = "";
  /** @type {number | undefined} */
  timeoutMs;

  /** @type {Promise<unknown>} */
  promise;
  /** @type {(entry: Entry) => void} */
  #settle = () => {};
  #changed;

  /**
   * @param {{number: number, kind: string, name: string, after: number} & Record<string, unknown>} described as in each report
   * @param {() => void} changed is called when the code begins to wait for it
   */
  constructor(described, changed) {
    this.described = described;
    this.#changed = changed;
    this.promise = new Promise((resolve, reject) => {
      this.#settle = ({ result, error }) => (error ? reject(errorOf(error, described)) : resolve(result));
    });
    this.promise.catch(() => {}); // the code may await it later, or never
  }

  /** @param {Entry} entry */
  end(entry) {
    this.state = "ended";
    this.#settle(entry);
  }

  /** wait counts one more part of the code that waits for it. */
  wait() {
    this.awaited++;
    this.everAwaited = true;
    this.#changed();
  }
}

/** A Pending is what the code gets for a step, and for each `then` on that. So a race can tell which steps have lost. */
class Pending {
  #step;
  #promise;
  #parent;
  /** Whether the `then` that has made it still counts as waiting. */
  #counts;

  /**
   * @param {Step} step
   * @param {Promise<unknown>} [promise]
   * @param {Pending} [parent]
   */
  constructor(step, promise = step.promise, parent = undefined) {
    this.#step = step;
    this.#promise = promise;
    this.#parent = parent;
    this.#counts = Boolean(parent);
  }

  /** @param {Parameters<Promise<unknown>["then"]>} handlers */
  then(...handlers) {
    return this.#chain(this.#promise.then(...handlers));
  }

  /** @param {(error: unknown) => unknown} onError */
  catch(onError) {
    return this.#chain(this.#promise.catch(onError));
  }

  /** @param {() => void} onEnd */
  finally(onEnd) {
    return this.#chain(this.#promise.finally(onEnd));
  }

  /**
   * @param {Promise<unknown>} promise
   * @returns {Pending}
   */
  #chain(promise) {
    this.#step.wait();
    return new Pending(this.#step, promise, this);
  }

  /** leaveRace takes back the wait of a race that is over, and those of the chain that was made for it. */
  leaveRace() {
    this.#step.awaited--;
    for (let link = /** @type {Pending | undefined} */ (this); link; link = link.#parent) {
      if (link.#counts) this.#step.awaited--;
      link.#counts = false;
    }
  }
}

/**
 * @param {{name: string, message: string}} recorded
 * @param {{number: number, name: string}} step
 * @returns {Error}
 */
function errorOf({ name, message }, step) {
  const error = Object.assign(new Error(message), { name, step: step.name });
  thrownBy.set(error, step.number);
  return error;
}

/**
 * @param {unknown} error
 * @returns {number | undefined} the step that has thrown it, or its cause
 */
function stepOf(error) {
  return thrownBy.get(Object(error)) ?? thrownBy.get(Object(Object(error).cause));
}

/** followRaces has Promise.race and Promise.any stop waiting for the steps that have lost. */
function followRaces() {
  for (const name of /** @type {const} */ (["race", "any"])) {
    const original = Promise[name];
    Promise[name] = /** @this {PromiseConstructor} */ function (/** @type {Iterable<unknown>} */ values) {
      const all = [...values];
      const won = Reflect.apply(original, this, [all]);
      const steps = all.filter((value) => value instanceof Pending);
      const leave = () => steps.forEach((step) => step.leaveRace());
      if (steps.length) won.then(leave, leave);
      return won;
    };
  }
}

/**
 * toJSON refuses what JSON.stringify would change or leave out without a word.
 * @param {unknown} value
 * @returns {string | undefined}
 */
function toJSON(value) {
  if (value === undefined || value === null || typeof value === "string") return JSON.stringify(value);
  return JSON.stringify(value, (_, part) => {
    const type = Object.prototype.toString.call(part).slice("[object ".length, -1);
    const isPlain = ["Object", "Array", "String", "Boolean", "Null", "Undefined"].includes(type) || Number.isFinite(part);
    if (!isPlain) throw new TypeError(`it has ${type === "Number" ? part : `a value of the type ${type}`}`);
    return part;
  });
}

module.exports = { Pending, Step, followRaces, stepOf, toJSON };
