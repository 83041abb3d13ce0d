// The released code, really built, for tests of what it stored. Free of the test runner, so that child processes can use it.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';

/** It wrote format 1. */
const COMMIT = '36118ab';
const ROOT = fileURLToPath(new URL('../..', import.meta.url));
/** Inside the repository, so that the released code finds its dependencies in our node_modules. */
const CACHE = join(ROOT, '.cache');

/** The released package's folder, with its `dist`. The first call builds it from the git history. */
export function releasedFolder() {
  const folder = join(CACHE, `released-${COMMIT}`);
  if (existsSync(folder)) return folder;
  mkdirSync(CACHE, { recursive: true });
  const building = mkdtempSync(join(CACHE, 'building-'));
  try {
    const run = (command, ...args) => execFileSync(command, args, { cwd: building, stdio: 'pipe' });
    const archive = join(building, 'source.tar');
    run('git', '-C', ROOT, 'archive', '-o', archive, COMMIT, 'src', 'package.json', 'tsconfig.json');
    run('tar', '-xf', archive);
    // Its types were checked against the dependencies of its day.
    run(join(ROOT, 'node_modules/.bin/tsc'), '--noCheck', '--declaration', 'false');
    for (const name of ['source.tar', 'src']) rmSync(join(building, name), { recursive: true });
    renameSync(building, folder);
  } catch (cause) {
    // Another test process may have finished first.
    if (!existsSync(folder))
      throw new Error(`Cannot build ${COMMIT}. A shallow clone needs "git fetch --unshallow".`, { cause });
  } finally {
    rmSync(building, { recursive: true, force: true });
  }
  return folder;
}

/** A module of the released code, by its path in `dist`, such as `index.js` or `stores/sqlite/index.js`. */
export function importReleased(path = 'index.js') {
  return import(pathToFileURL(join(releasedFolder(), 'dist', path)).href);
}

/** The released `retrysafe` command: a script for `node` to run. */
export function releasedCommand() {
  return join(releasedFolder(), 'dist/cli/main.js');
}
