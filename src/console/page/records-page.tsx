import type { JSX } from 'preact';
import { useRef } from 'preact/hooks';
import { setQuery } from './address.js';
import { FilterForm, filterOf, type TypedFilter } from './filter-form.js';
import { counted, Pager, Table, valuesOf } from './parts.js';
import { Groups, Queue, RECORD_COLUMNS, type RecordRow, type SearchOutput } from './queue.js';
import { type Input, useAnswer } from './server.js';
import { Freshness } from './status.js';

function Summary({ found, filter }: { found: SearchOutput; filter: TypedFilter }): JSX.Element {
  const { key, state, scope } = filter;
  const count = found.count + found.gone.length;
  const linkTo = (fields: Record<string, string>, text: string): JSX.Element => (
    <a href={`#/records?${new URLSearchParams(fields).toString()}`}>{text}</a>
  );
  const isNarrowed = Object.keys(filter).length > 1;
  return (
    <p role="status">
      {count > 0
        ? `${found.more ? 'Over ' : ''}${counted(count, 'record')}. `
        : `No ${state === 'unknown' ? 'unknown ' : ''}records match. `}
      {found.more && 'Only that many were read, so narrow the filter. '}
      {found.byName && scope === undefined && linkTo({ ...filter, thorough: 'yes' }, 'Search every scope')}
      {count === 0 && key && isNarrowed && linkTo({ key }, 'Search for this key everywhere')}
      {count === 0 &&
        key &&
        !isNarrowed &&
        'A key that was freed by its own answer or by a check, or that expired with no archive, leaves no trace.'}
    </p>
  );
}

/** The search, and for unknown records the queue. */
export function RecordsPage({ query }: { query: URLSearchParams }): JSX.Element {
  const form = useRef<HTMLFormElement>(null);
  const filter = filterOf(Object.fromEntries(query));
  const archived = filter.state === 'archived';
  const thorough = query.has('thorough');
  const asked = useAnswer('search', {
    filter: { ...filter, archived, state: archived ? undefined : filter.state } as Input<'search'>['filter'],
    thorough,
    page: Number(query.get('page')) || 1,
  });
  const { output } = asked;

  /** Returns whether that changed the filter. */
  const applyFilter = (changes: TypedFilter = {}): boolean => {
    const typed = valuesOf(form.current as HTMLFormElement);
    // Only the queue shows its group, so no other list may be narrowed by one.
    const group = typed.state === 'unknown' && { route: filter.route, cause: filter.cause };
    const next = filterOf({ ...typed, ...group, ...changes });
    const isNew = JSON.stringify(next) !== JSON.stringify(filter);
    if (isNew) setQuery(next);
    return isNew;
  };
  const turn = (page: number): void =>
    setQuery({ ...filter, thorough: thorough ? 'yes' : '', page: String(page) });

  const isQueue = filter.state === 'unknown';
  const queue = { asked, filter, applyFilter };
  return (
    <>
      <h1>{isQueue ? 'Unknown queue' : 'Records'}</h1>
      <FilterForm filter={filter} formRef={form} onSubmit={() => applyFilter() || asked.reload()} />
      <Freshness asked={asked} />
      {output && <Summary found={output} filter={filter} />}
      {isQueue && <Groups {...queue} />}
      {isQueue ? (
        <Queue {...queue} />
      ) : (
        <Table<RecordRow>
          items={output ? [...output.gone, ...output.records] : []}
          columns={RECORD_COLUMNS}
          keyOf={({ id, createdAt }) => `${id} ${createdAt}`}
        />
      )}
      {output && (
        <Pager page={output.page} pages={output.pages} hasNext={output.page < output.pages} onTurn={turn} />
      )}
    </>
  );
}
