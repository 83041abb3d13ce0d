import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { launch, ROOT } from '../support/processes.js';
import { scratch } from '../support/scratch.js';
import { PAGES, read } from './pages.js';

/** Their snippets are parts of examples, which examples.test.ts in test/frameworks and test/testing runs. */
const FROM_EXAMPLES = ['docs/middleware.md', 'docs/testing.md'];

function importsOf(code: string): [string, string][] {
  return [...code.matchAll(/^import \{([^}]+)\} from ('.+');/gm)].flatMap(([, names, from]) =>
    names.match(/\w[\w ]*\w/g).map((name) => [name, `import { ${name} } from ${from};`]),
  );
}

/** Each snippet as a module, on the lines that it has in its page. It may use what the page has imported above it. */
function modulesOf(page: string): [string, string][] {
  const text = read(page);
  const above = new Map<string, string>();
  return [...text.matchAll(/^ *```(?:ts|typescript)\n(.*?)^ *```/gms)].map(({ 1: code, index }) => {
    const line = text.slice(0, index).split('\n').length;
    const own = new Map(importsOf(code));
    const carried = [...above].filter(([name]) => !own.has(name)).map(([, statement]) => statement);
    for (const [name, statement] of own) above.set(name, statement);
    // A global cannot be declared again, so `fetch` is made ours here.
    if (above.has('createFetch') && !/^const fetch\b/m.test(code))
      carried.push('declare const fetch: ReturnType<typeof createFetch>;');
    return [`${page.replace('/', '-')}-${line}.mts`, `${carried.join('')}${'\n'.repeat(line)}${code}`];
  });
}

test('every snippet compiles against the built package', async () => {
  const modules = PAGES.filter((page) => !FROM_EXAMPLES.includes(page)).flatMap(modulesOf);
  expect(modules.length).toBeGreaterThan(20);

  const outer = scratch('outer');
  const cwd = join(outer, 'app');
  mkdirSync(join(cwd, 'node_modules'), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(outer, 'node_modules'));
  symlinkSync(ROOT, join(cwd, 'node_modules/retrysafe'));
  const compilerOptions = {
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    module: 'nodenext',
    lib: ['es2023'],
    types: ['node'],
  };
  for (const [name, text] of [
    ...modules,
    ['names.mts', read('test/docs/names.ts')],
    ['tsconfig.json', JSON.stringify({ compilerOptions })],
  ])
    writeFileSync(join(cwd, name), text);

  const { stdout, code } = await launch(join(ROOT, 'node_modules/.bin/tsc'), [], { cwd }).exited;
  expect(stdout).toBe('');
  expect(code).toBe(0);
});
