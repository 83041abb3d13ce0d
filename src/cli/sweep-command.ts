import type { Command } from 'commander';
import { json } from '../base/display-json.js';
import type { SweepReport } from '../ledger/sweep.js';
import { addArchiveFlag, addStoreFlags, type StoreFlags, withLedger } from './open-store.js';

const PROGRESS_EVERY_MS = 1000;

interface Flags extends StoreFlags {
  archive?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  addStoreFlags(command);
  addArchiveFlag(command);
  command.option('--json', 'print JSON').action(() => sweep(command.opts<Flags>()));
}

async function sweep(flags: Flags): Promise<void> {
  let shownAt = Number.NEGATIVE_INFINITY;
  const onProgress = ({ removed }: SweepReport): void => {
    if (removed === 0 || performance.now() - shownAt < PROGRESS_EVERY_MS) return;
    shownAt = performance.now();
    console.error(`${removed} so far...`);
  };
  const report = await withLedger(flags, (ledger) => ledger.sweep({ onProgress }), {
    archive: flags.archive,
  });
  console.log(
    flags.json ? json(report) : `Swept ${report.removed} ${report.removed === 1 ? 'record' : 'records'}.`,
  );
}
