import { fork } from 'node:child_process';
import { once } from 'node:events';
import type { FlowContender, RunCheckouts } from './contenders.js';

export interface FlowWorker {
  /** Rejects if the process dies. */
  run: RunCheckouts;
  kill(): Promise<unknown>;
}

/** An `idle` worker's steps do nothing. The others' write rows, and a `dying` one kills itself after its charge. */
export async function startWorker(
  name: FlowContender,
  url: string,
  mode: 'idle' | 'recording' | 'dying',
): Promise<FlowWorker> {
  // With no variables of ours, no library finds a service to report to.
  const child = fork(new URL('worker.ts', import.meta.url), [name, url, mode], { env: {} });
  const exited = once(child, 'exit');
  const answer = async (): Promise<void> => {
    const isAlive = await Promise.race([once(child, 'message').then(() => true), exited.then(() => false)]);
    if (!isAlive) throw new Error(`The process of ${name} has ended.`);
  };
  await answer();
  return {
    run(count, callers) {
      child.send([count, callers]);
      return answer();
    },
    kill() {
      child.kill('SIGKILL');
      return exited;
    },
  };
}
