import type { JSX } from 'preact';
import type { FlowTimeline } from '../flow-timeline.js';
import { Badge, Problem, recordLink, Table, type TableColumns, Time } from './parts.js';
import type { Sent } from './server.js';

type SentTimeline = Sent<FlowTimeline>;

function stepColumns(archived: boolean): TableColumns<SentTimeline['steps'][number]> {
  return {
    // A step that has not started has no record to link to.
    Step: ({ id, name, startedAt }) => (startedAt ? recordLink(id, name, archived) : <bdi>{name}</bdi>),
    Type: ({ type, isUndo }) => (isUndo ? `undo ${type}` : type),
    State: ({ state }) => <Badge state={state} />,
    Started: ({ startedAt }) => startedAt && <Time at={startedAt} />,
    Ended: ({ endedAt }) => endedAt && <Time at={endedAt} />,
    Error: ({ error }) => error,
  };
}

export function FlowTimelineView({ flow, archived }: { flow: SentTimeline; archived: boolean }): JSX.Element {
  const { state, failure, error, waitsFor, steps } = flow;
  return (
    <section aria-label="Timeline">
      <h2>
        Timeline <Badge state={state} />
      </h2>
      <Problem error={error} />
      {failure && (
        <p>
          {failure.cancelled ? 'Cancelled' : 'Failed'}: <bdi>{failure.reason}</bdi>
        </p>
      )}
      {waitsFor.map((wait) => (
        <p>It waits for {wait}.</p>
      ))}
      <Table items={steps} columns={stepColumns(archived)} />
    </section>
  );
}
