import { expect, test, vi } from 'vitest';
import { read } from '../docs/pages.js';

// The Jest example takes these as globals. Importing an example adds its tests to this file's.
vi.stubGlobal('test', test).stubGlobal('expect', expect);
await import('../../examples/testing/orders.spec.js');
await import('../../examples/testing/shop.test.js');

test('each snippet of the page is from an example', () => {
  const examples = read('examples/testing/orders.spec.ts') + read('examples/testing/shop.test.ts');
  const snippets = [...read('docs/testing.md').matchAll(/^```ts\n(.*?)^```/gms)].map(([, code]) => code);
  expect(snippets.length).toBeGreaterThan(3);
  const tests = snippets.map((code) => code.replace(/^import .*\n/gm, '').trim());
  expect(tests.filter((code) => !examples.includes(code))).toEqual([]);
});
