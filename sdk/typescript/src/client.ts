import { setTimeout as sleep } from 'node:timers/promises';

import { NoAnswerError, ReleaseError, TenonError } from './errors.js';
import { gather, mayTakeLong } from './execution.js';
import { Operations } from './operations.js';
import { BrokenStreamError, type CallOptions } from './transport.js';
import { inBatches, type LocalFile, readContent, readTree, select, type Tree } from './tree.js';
import type {
  AdminKeyRequest, Execution, ExecutionResult, GetLogsQuery, KeyRequest, LogLine, NewKey, OneOffExecution, Release, ReleaseRequest, Selection,
} from './types.js';
import { zip } from './zip.js';

/** A step of a deploy. */
export type Progress =
  /** The server lacks `files` files of `bytes` bytes, and has been sent `sentBytes` of those so far. */
  | { type: 'upload'; files: number; bytes: number; sentBytes: number }
  /** The release has been accepted, or has changed. */
  | { type: 'release'; release: Release }
  /** The build has printed more. */
  | { type: 'log'; text: string };

interface WaitOptions {
  onProgress?: (progress: Progress) => void;
  /** Stops the wait. A release that has been accepted goes on, unless cancelRelease ends it. */
  signal?: AbortSignal;
}

export type DeployOptions = Omit<ReleaseRequest, 'files' | 'archive' | 'manifest'> & WaitOptions & {
  /** Is told what is left out, and which tokens are not sent. */
  onSelection?: (selection: Selection) => void;
};

const RECONNECT_MILLISECONDS = 1000;
/** How often code is sent to a server that keeps forgetting it. */
const MAX_SUBMISSIONS = 3;

/** A client of Tenon's API. */
export class Tenon extends Operations {
  /**
   * Releases the code in a directory, and returns once it is live. Only files that the tenant has not uploaded before are sent.
   * @throws {ReleaseError} if the release fails or is cancelled
   */
  async deploy(tenant: string, name: string, directory: string, options: DeployOptions = {}): Promise<Release> {
    const { onSelection, ...rest } = options;
    const { dir, command, entrypoint, signal } = options;
    const start = { dir, command, entrypoint, static: options.static };
    const selection = await select(directory, start, (request) => this.selectFiles(tenant, name, request, { signal }));
    onSelection?.(selection);
    const accepted = await this.#submit(tenant, name, await readTree(directory, selection), rest);
    return this.waitForRelease(tenant, accepted, options);
  }

  /**
   * Follows a release, through broken connections and a restart of the server, and returns once it is live.
   * @throws {ReleaseError} if it fails or is cancelled
   */
  async waitForRelease(tenant: string, accepted: Release, { onProgress, signal }: WaitOptions = {}): Promise<Release> {
    const open = () => this.followRelease(tenant, accepted.function, accepted.id, { signal });
    for await (const { release, log } of reconnecting(open, signal)) {
      if (log) {
        onProgress?.({ type: 'log', text: log });
      }
      if (!release) {
        continue;
      }
      onProgress?.({ type: 'release', release });
      if (release.state === 'live') {
        return release;
      }
      if (release.state === 'failed' || release.state === 'cancelled') {
        throw new ReleaseError(release);
      }
    }
    throw new Error('unreachable: reconnecting never ends');
  }

  /** Gives a function's log, and then each new line until the caller stops. After a broken connection it goes on where it was. */
  async *followLogs(tenant: string, name: string, options: Omit<GetLogsQuery, 'follow'> & CallOptions = {}): AsyncGenerator<LogLine> {
    let query = { ...options, follow: true };
    for await (const line of reconnecting(() => this.getLogs(tenant, name, query), options.signal)) {
      query = { ...query, since: line.time, tail: undefined };
      yield line;
    }
  }

  /** Runs code once, in an instance of its own. */
  override exec(tenant: string, body: OneOffExecution, options?: CallOptions): Promise<ExecutionResult> {
    return mayTakeLong(body) ? gather(this.streamExec(tenant, body, options)) : super.exec(tenant, body, options);
  }

  /** Runs code in a sandbox. */
  override execInSandbox(tenant: string, id: string, body: Execution, options?: CallOptions): Promise<ExecutionResult> {
    return mayTakeLong(body) ? gather(this.streamExecInSandbox(tenant, id, body, options)) : super.execInSandbox(tenant, id, body, options);
  }

  override async createKey(tenant: string, body: KeyRequest, options?: CallOptions): Promise<NewKey> {
    return withToken(await super.createKey(tenant, body, options));
  }

  override async createAdminKey(body: AdminKeyRequest, options?: CallOptions): Promise<NewKey> {
    return withToken(await super.createAdminKey(body, options));
  }

  /** Has a release accepted. A server that has restarted since the upload gets the files again. */
  async #submit(tenant: string, name: string, tree: Tree, { onProgress, signal, ...settings }: DeployOptions): Promise<Release> {
    const { files, manifest } = tree;
    for (let attempt = 1; ; attempt++) {
      await this.#uploadMissing(tenant, files, { onProgress, signal });
      try {
        return await this.createRelease(tenant, name, { ...settings, manifest }, { signal });
      } catch (error) {
        const forgotten = error instanceof TenonError && error.code === 'missing_files';
        if (!forgotten || attempt === MAX_SUBMISSIONS) {
          throw error;
        }
      }
    }
  }

  async #uploadMissing(tenant: string, files: LocalFile[], { onProgress, signal }: WaitOptions): Promise<void> {
    const byHash = new Map(files.map((file) => [file.sha256, file]));
    const { sha256: lacking } = await this.findMissingFiles(tenant, { sha256: [...byHash.keys()] }, { signal });
    const missing = lacking.flatMap((hash) => byHash.get(hash) ?? []);
    const whole = { type: 'upload', files: missing.length, bytes: missing.reduce((sum, file) => sum + file.size, 0) } as const;
    let sentBytes = 0;
    onProgress?.({ ...whole, sentBytes });
    for (const batch of inBatches(missing)) {
      const contents = new Map<string, Uint8Array>();
      for (const file of batch) {
        contents.set(file.sha256, await readContent(file));
        sentBytes += file.size;
      }
      await this.uploadFiles(tenant, await zip(contents), { signal });
      onProgress?.({ ...whole, sentBytes });
    }
  }
}

/** The answer to a repeated request has no token. */
function withToken(key: NewKey): NewKey {
  if (!key.token) {
    throw new NoAnswerError(`the key ${key.name} was made, but the one answer with its token was lost; revoke it, and make it again`);
  }
  return key;
}

/** Opens a stream again whenever it ends or breaks off. It fails if the stream cannot be opened. */
async function* reconnecting<T>(open: () => AsyncGenerator<T>, signal?: AbortSignal): AsyncGenerator<T> {
  for (;;) {
    try {
      yield* open();
    } catch (error) {
      if (!(error instanceof BrokenStreamError)) {
        throw error;
      }
    }
    await sleep(RECONNECT_MILLISECONDS, undefined, { signal });
  }
}
