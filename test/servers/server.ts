// Throwaway servers, for tests and benchmarks. Nothing in this folder needs the test runner.
import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { findProgram } from './find-program.js';

const START_TIMEOUT_MS = 90_000;
/** Some servers refuse to run as root, and are then run as nobody. */
const USER = process.getuid?.() === 0 ? { uid: 65_534, gid: 65_534 } : {};

export interface Server {
  port: number;
  /** SIGKILL, as in a crash. Its files stay. */
  kill(): Promise<void>;
  /** After `kill`, on the same port and files. */
  start(): Promise<void>;
  /** Kills it, and removes its files. */
  stop(): Promise<void>;
}

export interface ServerPlan {
  program: string;
  args: string[];
  env?: Record<string, string>;
  folder: string;
  port: number;
  /** Rejects until the server is ready. */
  probe(): Promise<unknown>;
}

/** Each worker of a test run has a range of its own, and goes through it in order, from a random place. */
const RANGES = { first: 11_000, count: 4, size: 5000 };
const OWN_FIRST_PORT = RANGES.first + (Number(process.env.VITEST_POOL_ID ?? 0) % RANGES.count) * RANGES.size;
let portCursor = Math.floor(Math.random() * RANGES.size);

/**
 * A free port that nothing else takes before its server starts, or while that is down: no later call, no other worker,
 * and no outgoing connection, since it is below those that the system hands out.
 */
export async function freePort(): Promise<number> {
  const port = OWN_FIRST_PORT + (portCursor++ % RANGES.size);
  const server = createServer();
  try {
    await once(server.listen(port, '127.0.0.1'), 'listening');
  } catch {
    return freePort();
  }
  await once(server.close(), 'close');
  return port;
}

export function serverFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'retrysafe-server-'));
  chmodSync(folder, 0o777);
  return folder;
}

/** Runs a server's set-up tool, as the server's user. */
export async function runTool(program: string, args: string[], cwd: string): Promise<void> {
  await promisify(execFile)(pathOf(program), args, { ...USER, cwd });
}

export async function startServer(plan: ServerPlan): Promise<Server> {
  let child: ChildProcess | undefined;
  let log = '';
  const isAlive = (): boolean => child?.exitCode === null && child.signalCode === null;
  const killNow = (): void => void (isAlive() && killTree(child?.pid as number));
  process.on('exit', killNow);

  async function start(): Promise<void> {
    for (const giveUpAt = Date.now() + START_TIMEOUT_MS; ; await sleep(50)) {
      // Just after a kill, the old process's port or shared memory may still be in the way.
      if (!isAlive()) {
        child = spawn(pathOf(plan.program), plan.args, {
          ...USER,
          cwd: plan.folder,
          env: { ...process.env, ...plan.env },
        });
        for (const stream of [child.stdout, child.stderr])
          stream?.on('data', (text) => (log = `${log}${text}`.slice(-2000)));
      }
      try {
        return void (await plan.probe());
      } catch (cause) {
        if (Date.now() < giveUpAt) continue;
        killNow();
        throw new Error(`${plan.program} did not start:\n${log}`, { cause });
      }
    }
  }

  async function kill(): Promise<void> {
    const exited = isAlive() && once(child as ChildProcess, 'exit');
    killNow();
    await exited;
  }

  await start();
  return {
    port: plan.port,
    start,
    kill,
    async stop() {
      await kill();
      process.off('exit', killNow);
      rmSync(plan.folder, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}

/** Each backend of Postgres is a process, in a group of its own. */
function killTree(pid: number): void {
  try {
    process.kill(pid, 'SIGSTOP');
    const list = `/proc/${pid}/task/${pid}/children`;
    const children = existsSync(list) ? (readFileSync(list, 'utf8').match(/\d+/g) ?? []) : [];
    for (const child of children) killTree(Number(child));
    process.kill(pid, 'SIGKILL');
  } catch {
    // It has ended by itself.
  }
}

function pathOf(program: string): string {
  const path = findProgram(program);
  if (!path) throw new Error(`${program} is not installed.`);
  return path;
}
