/** The unknown queue: its groups, its selection, and decisions about many records. */

import type { JSX } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import { describeFilter, type TypedFilter } from './filter-form.js';
import { Badge, counted, recordLink, Table, type TableColumns, Time } from './parts.js';
import {
  type DecidedOutcome,
  type PendingDecision,
  ResolveButtons,
  ResolveDialog,
} from './resolve-dialog.js';
import type { Asked, Output } from './server.js';

const GROUPS_SHOWN = 8;

export type SearchOutput = Output<'search'>;
type Target = SearchOutput['targets'][number];
/** A record, or what is left of one that has gone. */
export type RecordRow = Pick<SearchOutput['records'][number], 'id' | 'kind' | 'scope' | 'key'> &
  Partial<Omit<SearchOutput['records'][number], 'state'>> & { state: string };

export const RECORD_COLUMNS: TableColumns<RecordRow> = {
  Key: ({ id, key, archived = false }) => recordLink(id, key, archived),
  Operation: ({ request, kind }) => <code>{request ?? kind}</code>,
  Scope: ({ scope }) => scope,
  State: ({ state, ending, archived }) => <Badge state={archived ? 'archived' : (ending ?? state)} />,
  Status: ({ status }) => status,
  'First claimed': ({ createdAt }) => createdAt && <Time at={createdAt} />,
  Error: ({ error }) => error && <span class="quiet">{error}</span>,
};

interface QueueProps {
  asked: Asked<SearchOutput>;
  filter: TypedFilter;
  /** Applies what has been typed into the form, with these changes. */
  applyFilter: (changes?: TypedFilter) => void;
}

export function Groups({ asked: { output }, filter, applyFilter }: QueueProps): JSX.Element {
  const [showsAll, setShowsAll] = useState(false);
  const groups = output?.groups ?? [];
  const isNarrowed = filter.route !== undefined || filter.cause !== undefined;
  const columns: TableColumns<SearchOutput['groups'][number]> = {
    Route: ({ route, cause }) => (
      <button
        type="button"
        class="link"
        aria-pressed={isNarrowed}
        onClick={() => applyFilter(isNarrowed ? { route: '', cause: '' } : { route, cause })}
      >
        <code>{route}</code>
      </button>
    ),
    Cause: ({ cause }) => cause,
    Records: ({ count }) => <strong>{count.toLocaleString()}</strong>,
    Oldest: ({ since }) => <Time at={since} />,
  };
  return (
    <section aria-label="Groups">
      <div class="row">
        {(groups.length > 0 || isNarrowed) && <h2>By route and cause</h2>}
        {isNarrowed && (
          <button type="button" class="link" onClick={() => applyFilter({ route: '', cause: '' })}>
            Back to all groups
          </button>
        )}
        {groups.length > GROUPS_SHOWN && (
          <button type="button" class="link" onClick={() => setShowsAll(!showsAll)}>
            Show {showsAll ? 'fewer' : 'more'} groups
          </button>
        )}
      </div>
      <Table
        items={showsAll ? groups : groups.slice(0, GROUPS_SHOWN)}
        columns={columns}
        keyOf={({ route, cause }) => `${route}\n${cause}`}
      />
    </section>
  );
}

export function Queue({ asked, filter, applyFilter }: QueueProps): JSX.Element {
  const { output, isCurrent, reload } = asked;
  /** Each with the attempt that was shown when it was ticked. */
  const [selected, setSelected] = useState<Target[]>([]);
  const [chosen, setChosen] = useState<DecidedOutcome>();
  const [decision, setDecision] = useState<PendingDecision>();
  useLayoutEffect(() => setSelected([]), [JSON.stringify(filter)]);
  // "Resolve all" first applies a filter that was only typed. Its dialog opens once that filter's records are shown.
  useLayoutEffect(() => {
    if (!chosen || !isCurrent) return;
    setChosen(undefined);
    if (!output?.count) return;
    const cut = output.more ? ` More match than these ${output.count.toLocaleString()}.` : '';
    setDecision({ outcome: chosen, targets: output.targets, about: describeFilter(filter) + cut });
  }, [chosen, isCurrent]);

  const choose = (outcome: DecidedOutcome): void => {
    if (selected.length > 0)
      return setDecision({
        outcome,
        targets: selected,
        about: `The ${counted(selected.length, 'record')} that you selected.`,
      });
    applyFilter();
    setChosen(outcome);
  };
  const close = (changed: boolean): void => {
    setDecision(undefined);
    if (!changed) return;
    setSelected([]);
    reload();
  };

  const rows = output?.records ?? [];
  const isSelected = ({ id }: Target): boolean => selected.some((each) => each.id === id);
  const checkbox = (label: string, records: SearchOutput['records']): JSX.Element => {
    const isOn = records.every(isSelected);
    const others = selected.filter(({ id }) => !records.some((record) => record.id === id));
    const own = records.map(({ id, attempts }) => ({ id, attemptId: attempts.at(-1)?.attemptId ?? null }));
    return (
      <input
        type="checkbox"
        aria-label={label}
        checked={isOn}
        onChange={() => setSelected(isOn ? others : [...others, ...own])}
      />
    );
  };
  const { State: _alwaysUnknown, ...shared } = RECORD_COLUMNS;
  const columns: TableColumns<SearchOutput['records'][number]> = {
    ...shared,
    Key: (record) => (
      <span class="pick">
        {checkbox(`Select ${record.key}`, [record])} {recordLink(record.id, record.key, false)}
      </span>
    ),
  };
  return (
    <section aria-label="Records">
      {rows.length > 0 && (
        <div class="row toolbar">
          <label class="pick">{checkbox('Select this page', rows)} Select this page</label>
          <ResolveButtons
            subject={selected.length > 0 ? `Resolve ${selected.length} selected` : 'Resolve all'}
            onChoose={choose}
          />
        </div>
      )}
      <Table items={rows} columns={columns} />
      {decision && <ResolveDialog decision={decision} onClose={close} />}
    </section>
  );
}
