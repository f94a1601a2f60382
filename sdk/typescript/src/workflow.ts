// Types for the code of a workflow. Take them with `import type`, so that the code needs no package when it runs.

/** A text such as "30s", "1h30m", "7d" or "2 weeks", or a number of milliseconds. */
export type WorkflowDuration = string | number;

export interface WorkflowStepOptions {
  /** How often to try again after the first attempt, from 0 to 100. By default 3. */
  retries?: number;
  /** The pause before the first retry, which then doubles. By default a second. */
  delay?: WorkflowDuration;
  /** The time for each attempt, up to an hour. By default the function's timeout. */
  timeout?: WorkflowDuration;
}

export interface WorkflowAttempt {
  /** The same for each attempt at this step, and for no other step. Pass it on as an idempotency key. */
  key: string;
  /** From 1. */
  attempt: number;
  /** Is aborted at the step's timeout. */
  signal: AbortSignal;
}

/** What is left of a value that has been through JSON, as each result has: a Date becomes a string. */
export type Recorded<T> = T extends { toJSON(): infer Json } ? Json : T extends object ? { [Key in keyof T]: Recorded<T[Key]> } : T;

/** A step can be awaited and raced as a promise can. */
export type PendingStep<T> = Pick<Promise<T>, 'then' | 'catch' | 'finally'>;

/** The second argument of a workflow. */
export interface WorkflowStep {
  readonly runId: string;
  /** Runs work at least once, and records its result. An error with `retry: false` is not retried. */
  do<T>(name: string, work: (attempt: WorkflowAttempt) => T): PendingStep<Recorded<Awaited<T>>>;
  do<T>(name: string, options: WorkflowStepOptions, work: (attempt: WorkflowAttempt) => T): PendingStep<Recorded<Awaited<T>>>;
  sleep(name: string, duration: WorkflowDuration): PendingStep<void>;
  /** Sleeps until a Date, a time in RFC 3339, or a number of milliseconds since 1970. */
  sleepUntil(name: string, time: Date | string | number): PendingStep<void>;
  /** Gives the data of the event of that name. At the timeout it throws an error whose name is TimeoutError. */
  waitForEvent<Data = unknown>(name: string, options?: { timeout?: WorkflowDuration }): PendingStep<Data>;
}

/** The default export of a workflow's module. */
export interface Workflow<Input = unknown, Output = unknown> {
  workflow(input: Input, step: WorkflowStep): Output | PromiseLike<Output>;
}
