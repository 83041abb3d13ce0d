import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** A child process that is killed when the test ends. One with children of its own needs a gentler `endWith`. */
export function launch(command: string, args: string[], { env = {}, cwd = ROOT, endWith = 'SIGKILL' } = {}) {
  const child = spawn(command, args, {
    cwd,
    env: { ...process.env, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  const exited = once(child, 'close').then(([code]) => ({ code, ...output }));
  const kill = (signal: NodeJS.Signals = 'SIGKILL') => {
    child.kill(signal);
    return exited;
  };
  onTestFinished(async () => {
    await kill(endWith);
  });

  /** Resolves to the match once standard output has one. */
  const printed = (pattern: RegExp) =>
    new Promise<RegExpExecArray>((resolve, reject) => {
      const look = () => {
        const match = pattern.exec(output.stdout);
        if (!match) return;
        child.stdout.off('data', look);
        resolve(match);
      };
      child.stdout.on('data', look);
      look();
      void exited.then(({ code }) =>
        reject(new Error(`Exited with ${code} before ${pattern}:\n${output.stderr}`)),
      );
    });
  return { child, output, exited, kill, printed };
}

/** Runs a TypeScript file of this repository. */
export function launchScript(path: string, args: string[] = [], options = {}) {
  return launch(process.execPath, ['--import', 'tsx', path, ...args], options);
}

/** The most memory that a process has held, on Linux. */
export function peakMibOf({ pid }) {
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;
}
