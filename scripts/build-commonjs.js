// @ts-check
// Makes a CommonJS copy of the library, for loaders that cannot require an ES module, such as Jest's.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { transformSync } from 'esbuild';

const NOT_IN_LIBRARY = /^(?:cli|gateway)\b|^console.page\./;
const OWN_URL = "module.require('node:url').pathToFileURL(__filename).href";

/**
 * @param {string} path
 * @param {string} text
 * @returns {void}
 */
function write(path, text) {
  mkdirSync(dirname(`cjs/${path}`), { recursive: true });
  writeFileSync(`cjs/${path}`, text);
}

write('package.json', '{ "type": "commonjs", "sideEffects": false }\n');
for (const path of readdirSync('dist', { recursive: true, encoding: 'utf8' })) {
  if (NOT_IN_LIBRARY.test(path) || !/\.[jt]s$/.test(path)) continue;
  const text = readFileSync(`dist/${path}`, 'utf8');
  if (path.endsWith('.d.ts')) write(path, text);
  else
    write(
      path,
      transformSync(text.replaceAll('import.meta.url', OWN_URL), {
        format: 'cjs',
        platform: 'node',
        banner: "'use strict';",
      }).code,
    );
}
