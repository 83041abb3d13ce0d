import type { Command } from 'commander';
import { parseDuration } from '../base/duration.js';
import type { Filter } from '../console/find.js';
import type { OperationRecord } from '../ledger/inspect.js';
import type { StoreFlags } from './open-store.js';
import { table } from './output.js';

export type FilterFlags = Filter & StoreFlags;

/** These are not read from the environment: a stray variable must not decide which records get settled. */
export function addFilterFlags(command: Command): void {
  command
    .option('--kind <kind>', 'only this kind')
    .option('--scope <scope>', 'only this scope')
    .option('--key <key>', 'only this key')
    .option('--older-than <duration>', 'only those first claimed this long ago', (text) =>
      parseDuration('--older-than', text),
    );
}

export function recordTable(records: OperationRecord[]): string {
  const rows = records
    .toSorted((a, b) => a.createdAt.getTime() - b.createdAt.getTime())
    .map(({ id, state, createdAt, kind, scope, key }) => [
      id,
      state,
      createdAt.toISOString(),
      kind,
      scope,
      key,
    ]);
  return table([['ID', 'STATE', 'CREATED', 'KIND', 'SCOPE', 'KEY'], ...rows]);
}
