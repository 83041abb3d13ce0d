import { readFileSync } from 'node:fs';
import { build } from 'esbuild';
import { expect, test } from 'vitest';

const { exports } = JSON.parse(readFileSync('package.json', 'utf8'));

test.for(Object.values(exports).flatMap((paths) => paths.default ?? []))(
  '%s does not load zod, which is for the command',
  async (path) => {
    const { metafile } = await build({
      entryPoints: [path],
      bundle: true,
      write: false,
      metafile: true,
      packages: 'external',
      platform: 'node',
      format: 'esm',
    });
    const importers = Object.entries(metafile.inputs).filter(([, { imports }]) =>
      imports.some((each) => each.path === 'zod'),
    );
    expect(importers.map(([file]) => file)).toEqual([]);
  },
);

test("each entry point gives Node's `require` the ES module, and other loaders the CommonJS copy", () => {
  for (const [name, paths] of Object.entries(exports)) {
    if (name === './package.json') continue;
    const path = paths.default ?? paths;
    const expected = { 'module-sync': path, require: path.replace('./dist/', './cjs/'), default: path };
    expect(Object.entries(paths), name).toEqual(Object.entries(expected));
  }
});
