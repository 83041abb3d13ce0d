#!/usr/bin/env bash
# Installs the package in empty folders, from its tarball and from this repository's last commit, and uses it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cd "$root"
npx publint --strict
tarball="$work/$(npm pack --silent --pack-destination "$work")"

for source in "$tarball" "git+file://$root"; do
  cd "$(mktemp -d "$work/app.XXXXXX")"
  echo '{}' > package.json
  npm install --silent --no-audit --no-fund "$source"
  cat > use.mts <<'TS'
import { openLedger } from 'retrysafe';
import { sqliteStore } from 'retrysafe/sqlite';

const ledger = await openLedger({ store: sqliteStore('retrysafe.db') });
const { value }: { value: number } = await ledger.run({ kind: 'charge', key: 'order-1' }, () => 1);
await ledger.close();
if (value !== 1) throw new Error('wrong value');
TS
  "$root/node_modules/.bin/tsc" --strict --module nodenext --types node --typeRoots "$root/node_modules/@types" use.mts
  node use.mjs
  # Each entry point loads with no optional package installed, unless it is named after one that it builds on.
  node -e "
    for (const path of Object.keys(require('retrysafe/package.json').exports)) {
      if (!/nestjs|viem|ethers|solana|hyperliquid/.test(path)) require(path.replace('.', 'retrysafe'));
    }
    const store = require('retrysafe/memory').memoryStore();
    require('retrysafe').openLedger({ store }).then((ledger) => require('retrysafe/console').createConsole({ ledger }));"
  (npx --no-install retrysafe ops list --store postgres://127.0.0.1:1/none 2>&1 || true) | grep 'npm install pg'
  npx --no-install retrysafe ops list | grep order-1
  npx --no-install retrysafe gateway --help > /dev/null
done
