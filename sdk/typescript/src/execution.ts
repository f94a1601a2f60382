// A plain exec is silent until its code ends. After five minutes of that, fetch hangs up, which ends the code.
// A stream is never silent for long, so an exec that may take long is read from one.
import { TenonError } from './errors.js';
import { BrokenStreamError } from './transport.js';
import type { Execution, ExecutionEvent, ExecutionResult } from './types.js';

const LONGEST_PLAIN_SECONDS = 60;

export function mayTakeLong({ timeoutSeconds = 0 }: Execution): boolean {
  return timeoutSeconds > LONGEST_PLAIN_SECONDS;
}

/** Returns what a plain exec would have answered. */
export async function gather(events: AsyncIterable<ExecutionEvent>): Promise<ExecutionResult> {
  let stdout = '';
  let stderr = '';
  for await (const event of events) {
    stdout += event.stdout ?? '';
    stderr += event.stderr ?? '';
    if (event.error) {
      throw new TenonError(event.error);
    }
    if (event.result) {
      return { ...event.result, stdout, stderr };
    }
  }
  throw new BrokenStreamError('the answer ended before the code did');
}
