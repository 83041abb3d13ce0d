import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { setQuery } from './address.js';
import type { RequestError } from './connection.js';
import { DiscardDialog, failureNotice } from './discard-dialog.js';
import { counted, fieldsOf, Pager, Table, type TableColumns, Time } from './parts.js';
import { ask, type Output, useAnswer } from './server.js';
import { Freshness, notice } from './status.js';

const REFRESH_MS = 3000;
const LISTS = {
  parked: { title: 'Parked messages', none: 'No message or webhook is parked' },
  stuck: { title: 'Stuck outbox events', none: 'No outbox event is stuck' },
};

type ListedMessage = Output<'messages'>['held'][number];

const NAME_COLUMNS: TableColumns<{ id: string; box: string; name: string; key?: string; behind?: number }> = {
  Where: ({ box, name }) => [<span class="quiet">{box} </span>, name],
  Id: ({ id }) => <code>{id}</code>,
  Key: ({ key, behind }) => [
    key,
    behind ? <div class="quiet">holds back {counted(behind, 'event')}</div> : null,
  ],
};

/** Each state has its own list, so that a flood of one cannot hide the other. */
function HeldList({ state, search }: { state: keyof typeof LISTS; search?: string }): JSX.Element {
  const [page, setPage] = useState(1);
  const [reveal, setReveal] = useState<string>();
  const [discarding, setDiscarding] = useState<ListedMessage>();
  const asked = useAnswer('messages', { state, search, page, reveal }, REFRESH_MS);
  const { output, reload } = asked;
  const replay = async (id: string): Promise<void> => {
    notice.set(
      await ask('replay', { id }).then(
        ({ said }) => ({ done: said }),
        (failure: RequestError) => failureNotice(failure, 'replayed'),
      ),
    );
    reload();
  };
  const closeDialog = (): void => {
    setDiscarding(undefined);
    reload();
  };

  const columns: TableColumns<ListedMessage> = {
    ...NAME_COLUMNS,
    Since: ({ since }) => <Time at={since} />,
    Error: ({ error, attempts }) => [error, <div class="quiet">after {counted(attempts, 'attempt')}</div>],
    Actions: (message) => {
      const { id, replaying } = message;
      return (
        <div class="actions">
          <button
            type="button"
            aria-expanded={reveal === id}
            onClick={() => setReveal(reveal === id ? undefined : id)}
          >
            Body
          </button>
          <button type="button" disabled={replaying} onClick={() => void replay(id)}>
            {replaying ? 'Replay asked' : 'Replay'}
          </button>
          <button type="button" onClick={() => setDiscarding(message)}>
            Discard
          </button>
        </div>
      );
    },
  };
  const { title, none } = LISTS[state];
  const isEmpty = output?.held.length === 0;
  return (
    <section aria-label={title}>
      <h2>{title}</h2>
      <Freshness asked={asked} />
      {isEmpty && (
        <p>{page > 1 ? 'This page is empty now.' : `${none}${search ? ' with that text' : ''}.`}</p>
      )}
      <Table items={output?.held ?? []} columns={columns} detailOf={({ body }) => body} />
      <Pager page={page} hasNext={output?.more === true} onTurn={setPage} />
      {discarding && <DiscardDialog message={discarding} operator={output?.operator} onClose={closeDialog} />}
    </section>
  );
}

function DiscardedList(): JSX.Element {
  const asked = useAnswer('discarded', {});
  const columns: TableColumns<Output<'discarded'>[number]> = {
    ...NAME_COLUMNS,
    When: ({ at }) => <Time at={at} />,
    Who: ({ by }) => by,
    Why: ({ reason }) => reason,
  };
  return (
    <section aria-label="Discarded">
      <Freshness asked={asked} />
      {asked.output?.length === 0 && <p>Nothing has been discarded.</p>}
      <Table items={asked.output ?? []} columns={columns} keyOf={({ id, at }) => `${id} ${at}`} />
    </section>
  );
}

export function MessagesPage({ query }: { query: URLSearchParams }): JSX.Element {
  const search = query.get('search') ?? undefined;
  const [showsDiscarded, setShowsDiscarded] = useState(false);
  return (
    <>
      <h1>Messages</h1>
      <form class="card row search" role="search" onSubmit={(event) => setQuery(fieldsOf(event))}>
        <label>
          Id, key, name or error <input name="search" defaultValue={search} />
        </label>
        <button type="submit">Search</button>
      </form>
      <HeldList key={`parked ${search}`} state="parked" search={search} />
      <HeldList key={`stuck ${search}`} state="stuck" search={search} />
      <p>
        <button
          type="button"
          aria-expanded={showsDiscarded}
          onClick={() => setShowsDiscarded(!showsDiscarded)}
        >
          Recently discarded
        </button>
      </p>
      {showsDiscarded && <DiscardedList />}
    </>
  );
}
