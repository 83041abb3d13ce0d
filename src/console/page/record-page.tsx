import type { ComponentChildren, JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { RecordDetail } from '../records.js';
import { FlowTimelineView } from './flow-timeline.js';
import { Badge, recordLink, Table, type TableColumns, Time } from './parts.js';
import {
  type DecidedOutcome,
  type PendingDecision,
  ResolveButtons,
  ResolveDialog,
} from './resolve-dialog.js';
import { type Sent, useAnswer } from './server.js';
import { Freshness } from './status.js';

const HISTORY_COLUMNS: TableColumns<Sent<RecordDetail>['history'][number]> = {
  When: ({ at }) => <Time at={at} />,
  Who: ({ by }) => by,
  Decision: ({ outcome }) => <Badge state={outcome} />,
  Why: ({ note }) => note,
};

/** By name. An empty fact is not shown, and each item of a list gets a line. */
type RecordFacts = Record<string, ComponentChildren>;

function FactList({ facts }: { facts: RecordFacts }): JSX.Element {
  const entries = Object.entries(facts).map(([name, fact]) => {
    const lines = [fact]
      .flat()
      .filter(Boolean)
      .map((line) => <div>{line}</div>);
    return lines.length > 0 && [<dt>{name}</dt>, <dd>{lines}</dd>];
  });
  return <dl class="card">{entries}</dl>;
}

function factsOf(record: Sent<RecordDetail>): RecordFacts {
  const archived = record.archived === true;
  return {
    Request: record.request,
    Status: record.status,
    Error: record.error,
    Attempts: record.attempts.map(({ attemptId, startedAt }) => (
      <>
        <code>{attemptId}</code> <Time at={startedAt} />
      </>
    )),
    Hashes: record.hashes?.map((hash) => <code>{hash}</code>),
    'Part of': record.parent && recordLink(record.parent, record.parent, archived),
    Steps: !record.flow && record.steps.map(({ id, name }) => recordLink(id, name, archived)),
    'Last written': <Time at={record.updatedAt} />,
    'Window ends': record.expiresAt && <Time at={record.expiresAt} />,
  };
}

export function RecordPage({ query }: { query: URLSearchParams }): JSX.Element {
  const id = query.get('id') ?? '';
  const [bodies, setBodies] = useState(false);
  const [decision, setDecision] = useState<PendingDecision>();
  const asked = useAnswer('show', { id, archived: query.has('archived'), bodies });
  const { output: record } = asked;
  if (!record) return <Freshness asked={asked} />;

  const kept = record.state === 'removed' ? undefined : record;
  const choose = (outcome: DecidedOutcome): void =>
    setDecision({
      outcome,
      targets: [{ id, attemptId: kept?.attempts.at(-1)?.attemptId ?? null }],
      about: `The record with the key "${record.key}".`,
      isHttp: kept?.request !== undefined,
    });
  const close = (changed: boolean): void => {
    setDecision(undefined);
    if (changed) asked.reload();
  };
  const facts = {
    'Settled by': record.settledBy,
    'Retries get': record.retriesGet,
    Id: <code>{id}</code>,
    Kind: record.kind,
    Scope: record.scope,
    ...(kept && factsOf(kept)),
  };
  const { saved, result } = (bodies && kept?.texts) || {};
  return (
    <>
      <div class="row">
        <h1>
          <bdi>{record.key}</bdi> <Badge state={kept?.ending ?? record.state} />{' '}
          {kept?.archived && <Badge state="archived" />}
        </h1>
        {record.state === 'unknown' && <ResolveButtons subject="Resolve" onChoose={choose} />}
      </div>
      {decision && <ResolveDialog decision={decision} onClose={close} />}
      <Freshness asked={asked} />
      <FactList facts={facts} />
      {kept?.flow && <FlowTimelineView flow={kept.flow} archived={kept.archived === true} />}
      {kept && kept.bodies.length > 0 && (
        <section class="card">
          <button type="button" aria-expanded={bodies} onClick={() => setBodies(!bodies)}>
            {bodies ? 'Hide' : 'Show'} stored bodies
          </button>
          {saved !== undefined && [<h2>Saved data</h2>, <pre>{saved}</pre>]}
          {result !== undefined && [<h2>Result</h2>, <pre>{result}</pre>]}
        </section>
      )}
      {record.history.length > 0 && <h2>History</h2>}
      <Table items={record.history} columns={HISTORY_COLUMNS} />
    </>
  );
}
