import { appendFileSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { launch, ROOT } from '../support/processes.js';
import { scratch } from '../support/scratch.js';
import { read } from './pages.js';

/** Appends a listing to the file that its first line names. */
function save(listing, cwd) {
  const [, file] = /^\/\/ (?:Add to )?(\S+)\n/.exec(listing);
  appendFileSync(join(cwd, file), listing);
}

/** Runs each command of a transcript, and expects the output that it shows. `^C` interrupts the command there. */
async function replay(transcript, cwd) {
  const env = { PATH: `${dirname(process.execPath)}${delimiter}${process.env.PATH}`, FORCE_COLOR: '0' };
  for (const entry of transcript.split(/^\$ /m).slice(1)) {
    const [, command, stdout, interrupt] = /^(.*?)\n(.*?)(\^C\n)?$/s.exec(entry);
    // With `exec`, the signal reaches the program and not its shell.
    const program = launch('sh', ['-c', `exec env ${command}`], { cwd, env });
    if (interrupt) {
      await expect.poll(() => program.output.stdout).toBe(stdout);
      program.child.kill('SIGINT');
    }
    const ended = await program.exited;
    expect({ command, ...ended }).toMatchObject({ command, stdout, code: interrupt ? null : 0 });
  }
}

test("the tutorial's code and commands print what it shows, and only its first order is charged twice", async () => {
  const cwd = scratch();
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(ROOT, join(cwd, 'node_modules/retrysafe'));

  for (const [, language, text] of read('docs/tutorial.md').matchAll(/^```(\w*)\n(.*?)^```/gms)) {
    expect(['js', 'console']).toContain(language);
    if (language === 'js') save(text, cwd);
    else await replay(text, cwd);
  }

  const charged = readFileSync(join(cwd, 'bank.log'), 'utf8').match(/(?<=^charge )\S+/gm);
  expect(charged).toEqual(['order-1', 'order-1', 'order-2', 'order-3', 'order-4']);
});
