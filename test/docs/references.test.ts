import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../support/processes.js';
import { filesIn, PAGES, read } from './pages.js';

const proseOf = (page) => read(page).replace(/^ *```.*?^ *```/gms, '');
const captures = (text, pattern) => [...text.matchAll(pattern)].map(([, capture]) => capture);

/** As GitHub names them. */
const anchorsOf = (page) =>
  captures(proseOf(page), /^#+ (.+)/gm).map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\d _-]/gu, '')
      .replaceAll(' ', '-'),
  );

test('every relative link leads to a file, and to a heading if it names one', () => {
  const links = PAGES.flatMap((page) =>
    captures(proseOf(page), /\]\((?![a-z]+:)([^)\s]+)/g).map((link) => ({ page, link })),
  );
  expect(links.length).toBeGreaterThan(20);
  const broken = links.filter(({ page, link }) => {
    const [path, anchor] = link.split('#');
    const target = path ? join(dirname(page), path) : page;
    return !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor));
  });
  expect(broken).toEqual([]);
});

test('every example is named by a test, or imported by one that is', () => {
  const tests = filesIn('test')
    .filter((path) => path.endsWith('.test.ts') && !path.startsWith('test/docs/'))
    .map(read);
  const examples = filesIn('examples');
  const named = examples.filter((path) => {
    const [, app] = /^examples\/middleware\/(\w+)\.ts$/.exec(path) ?? [];
    return tests.some(
      (code) => code.includes(path) || (code.includes('`examples/middleware/$') && code.includes(`'${app}'`)),
    );
  });
  const imported = named.flatMap((path) =>
    captures(read(path), /from '(\.\/.+)\.js'/g).map((name) => join(dirname(path), `${name}.ts`)),
  );
  // These are for `npm run types` alone.
  expect(examples.filter((path) => !named.includes(path) && !imported.includes(path))).toEqual([
    'examples/middleware/mistakes.ts',
    'examples/testing/globals.d.ts',
  ]);
});

test.for([
  ['Error codes', 'src/base/errors.ts', /^ {2}([A-Z_]+): '/gm],
  ['HTTP problems', 'src/http/problems.ts', /^ {2}'?([a-z-]+)'?: \{$/gm],
  ['Alarms', 'src/ledger/alarms.ts', /'([A-Z_]+)'/g],
])(
  'under "%s", the troubleshooting page has a row for each name in %s, and no other',
  ([heading, source, pattern]) => {
    const names = captures(read(source), pattern);
    expect(names.length).toBeGreaterThanOrEqual(5);
    const section = read('docs/troubleshooting.md')
      .split(/^## /m)
      .find((text) => text.startsWith(heading));
    expect(captures(section, /^\| `(\S+)`/gm).sort()).toEqual(names.sort());
  },
);
