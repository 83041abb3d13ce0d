import { expect, test } from 'vitest';
import { read } from '../docs/pages.js';
import { cli } from '../support/cli.js';
import { describeOn } from '../support/databases.js';

const page = read('docs/deploying.md');
const blocks = [...page.matchAll(/^```(\w*)\n(.*?)^```/gms)].map(([, language, code]) => ({
  language,
  code,
}));
const codeIn = (wanted: string) =>
  blocks.filter(({ language }) => language === wanted).map(({ code }) => code);

test.for([
  'examples/deploy/Dockerfile',
  'examples/deploy/kubernetes.yaml',
  'examples/deploy/nginx.conf',
  'examples/deploy/haproxy.cfg',
  'examples/deploy/Caddyfile',
])('the page shows %s as it is tested', (path) => {
  expect(blocks.map(({ code }) => code)).toContain(read(path));
});

test.for([
  ['python', 'test/deploy/shop.py'],
  ['php', 'test/deploy/shop.php'],
])("the page's %s comes from the tested shop", ([language, path]) => {
  const unindented = (code: string) => code.replace(/^ +/gm, '');
  expect(codeIn(language)).toHaveLength(1);
  expect(unindented(read(path))).toContain(unindented(codeIn(language)[0]));
});

describeOn(['SQLite', 'Postgres', 'MySQL'], (kind) => {
  test("the page's SQL writes both forms of receipt, and is refused for an id that is taken", async () => {
    // One connection, so that BEGIN and COMMIT reach the same one.
    const db = await kind.fresh({ size: 1 });
    await cli('migrate', '--store', db.url, '--part', 'receipts');
    async function run(block: string, values: unknown[]) {
      for (const statement of block.replace(/^--.*/gm, '').split(';').slice(0, -1))
        await db.sql.run(statement, values.splice(0, statement.split('?').length - 1));
    }
    const [onArrival, inCommit] = codeIn('sql');
    await run(onArrival, ['a1']);
    await run(inCommit, ['a2', 201, '{}', 'placed', 'a2']);
    await expect(run(onArrival, ['a2'])).rejects.toThrow(/unique|duplicate/i);

    const rows = await db.sql.rows('SELECT * FROM retrysafe_receipts ORDER BY attempt_id');
    expect(rows.map((row) => [row.attempt_id, Boolean(row.applied), row.status, row.body])).toEqual([
      ['a1', false, null, null],
      ['a2', true, 201, 'placed'],
    ]);
  });
});
