import type { Command } from 'commander';
import { counted } from '../audit/report/wording.js';
import { json } from '../base/json.js';
import type { SweepReport } from '../ledger/front.js';
import { addFlags, type FlagValues, JSON_FLAG } from './flags.js';
import { ARCHIVE_FLAG, STORE_FLAGS, withLedger } from './open-store.js';

const PROGRESS_EVERY_MS = 1000;

const FLAGS = { ...STORE_FLAGS, archive: ARCHIVE_FLAG, ...JSON_FLAG };

export function define(command: Command): void {
  addFlags(command, FLAGS).action(sweep);
}

async function sweep(flags: FlagValues<typeof FLAGS>): Promise<void> {
  let shownAt = Number.NEGATIVE_INFINITY;
  const onProgress = ({ removed }: SweepReport): void => {
    if (removed === 0 || performance.now() - shownAt < PROGRESS_EVERY_MS) return;
    shownAt = performance.now();
    console.error(`${removed} so far...`);
  };
  const report = await withLedger(flags, (ledger) => ledger.sweep({ onProgress }), {
    archive: flags.archive,
  });
  console.log(flags.json ? json(report) : `Swept ${counted(report.removed, 'record')}.`);
}
