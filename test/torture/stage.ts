import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build, type PluginBuild } from 'esbuild';
import { type Sabotage, sabotaged } from './sabotage.js';

const inRoot = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/**
 * A scratch copy of the built package, which can be broken at will, and the parties bundled with that copy. Loading
 * one file makes a restart quick.
 */
export async function buildStage(sabotage?: Sabotage): Promise<string> {
  const folder = mkdtempSync(join(tmpdir(), 'retrysafe-torture-'));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  for (const name of ['dist', 'package.json']) cpSync(inRoot(name), join(folder, name), { recursive: true });
  symlinkSync(inRoot('node_modules'), join(folder, 'node_modules'));
  if (sabotage) {
    const path = join(folder, 'dist', sabotage.file);
    writeFileSync(path, sabotaged(readFileSync(path, 'utf8'), sabotage));
  }
  const inCopy = (bundler: PluginBuild) =>
    bundler.onResolve({ filter: /^retrysafe(\/|$)/ }, ({ path }) => ({
      path: createRequire(join(folder, 'package.json')).resolve(path),
    }));
  await build({
    entryPoints: ['api', 'app', 'balances', 'flows', 'link', 'payer'].map((name) =>
      inRoot(`test/torture/parties/${name}.ts`),
    ),
    outdir: folder,
    bundle: true,
    platform: 'node',
    format: 'esm',
    banner: { js: "const require = (await import('node:module')).createRequire(import.meta.url);" },
    plugins: [{ name: 'copy', setup: inCopy }],
  });
  return folder;
}
