// Bundles the worker as Wrangler does: Node's modules are left to the runtime, also where a dependency requires them.
import { builtinModules } from 'node:module';
import { build } from 'esbuild';

const builtIn = new RegExp(`^(?:node:)?(?:${builtinModules.join('|')})$`);
/** pg requires these, and uses neither on Workers. Older compatibility dates lack them. */
const UNUSED = new Set(['node:fs', 'node:dns', 'node:net', 'node:tls']);

const nodeModules = {
  name: 'node modules',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: builtIn }, ({ path, kind }) => ({
      path: path.replace(/^(?:node:)?/, 'node:'),
      ...(kind === 'require-call' ? { namespace: 'required' } : { external: true }),
    }));
    onLoad({ filter: /./, namespace: 'required' }, ({ path }) => ({
      contents: UNUSED.has(path) ? '' : `import exported from '${path}'; module.exports = exported;`,
    }));
  },
};

await build({
  entryPoints: ['worker.js'],
  outfile: 'bundled.js',
  bundle: true,
  format: 'esm',
  conditions: ['workerd', 'worker', 'browser'],
  external: ['cloudflare:*'],
  plugins: [nodeModules],
});
