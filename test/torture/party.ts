import { type ChildProcess, spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

const RESTART_PAUSE_MS = 250;

/** A process that is started again whenever it ends, as by a supervisor. It is ready once it prints something. */
export class Party extends EventEmitter {
  /** Its last words, each time that it ended by itself after it was ready. To fail at start in an outage is fine. */
  readonly crashes: string[] = [];
  /** The end of its standard error. */
  log = '';
  isReady = false;
  readonly #launch: () => ChildProcess;
  #child: ChildProcess;
  #stopped = false;

  constructor(args: string[], cwd: string, settings: object) {
    super();
    const env = { PATH: process.env.PATH, TORTURE: JSON.stringify(settings) };
    this.#launch = () => spawn(process.execPath, args, { cwd, env });
    process.on('exit', () => this.stop());
    this.#start();
  }

  async ready(): Promise<void> {
    if (!this.isReady) await once(this, 'ready');
  }

  async kill(): Promise<void> {
    this.isReady = false;
    this.signal('SIGKILL');
    await once(this.#child, 'close');
  }

  async stall(ms: number): Promise<void> {
    this.signal('SIGSTOP');
    await sleep(ms);
    this.signal('SIGCONT');
  }

  signal(name: NodeJS.Signals): void {
    this.#child.kill(name);
  }

  stop(): void {
    this.#stopped = true;
    this.isReady = false;
    this.signal('SIGKILL');
  }

  #start(): void {
    if (this.#stopped) return;
    const child = (this.#child = this.#launch());
    child.stderr.on('data', (text) => (this.log = `${this.log}${text}`.slice(-2000)));
    child.stdout.once('data', () => {
      this.isReady = true;
      this.emit('ready');
    });
    child.on('close', (code, signal) => {
      if (this.isReady) this.crashes.push(`${this.log}It ended with ${signal ?? `code ${code}`}.`);
      this.isReady = false;
      setTimeout(() => this.#start(), child.killed ? 0 : RESTART_PAUSE_MS);
    });
  }
}
