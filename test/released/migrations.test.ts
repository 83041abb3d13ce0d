// A released migration is never edited: databases that have run it would differ from those that run it later.
import { expect, test } from 'vitest';
import { cli } from '../support/cli.js';
import { launch } from '../support/processes.js';
import { releasedCommand } from '../support/released.js';

const CASES = ['shop.db', 'postgres://', 'mysql://'].flatMap((store) => {
  const table = store.includes(':') ? 'shop.Named' : 'Named';
  return [
    '',
    `--table ${table}`,
    ...['inbox', 'outbox'].flatMap((part) => [`--part ${part}`, `--part ${part} --part-table ${table}`]),
  ].map((flags) => `--store ${store} ${flags}`.trim());
});

test.for(CASES)('the SQL of "migrate %s" starts with all that was released', async (flags) => {
  const args = ['migrate', '--print', ...flags.split(' ')];
  const [released, current] = await Promise.all([
    launch(process.execPath, [releasedCommand(), ...args]).exited,
    cli(...args),
  ]);
  expect(released.stdout).toContain('VALUES (1)');
  expect(current.stdout.slice(0, released.stdout.length)).toBe(released.stdout);
});
