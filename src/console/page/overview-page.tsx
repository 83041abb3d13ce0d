import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { duration } from './parts.js';
import { Plot } from './plot.js';
import { type Output, useAnswer } from './server.js';
import { Freshness } from './status.js';

const REFRESH_MS = 5000;
const SPANS = { 'All records': '', 'Last hour': 3_600_000, 'Last day': 86_400_000, 'Last week': 604_800_000 };

function figure(label: string, value: string | number, href: string, isAlarming = false): JSX.Element {
  return (
    <a class={`card figure${isAlarming ? ' alarming' : ''}`} href={href}>
      <span class="quiet">{label}</span> <strong>{value.toLocaleString()}</strong>
    </a>
  );
}

function Figures({ counts, oldestUnknownMs, sampled, messages }: Output<'overview'>): JSX.Element {
  const { unknown, running, done } = counts;
  const estimate = `≈ ${Number(done.toPrecision(2)).toLocaleString()}`;
  const oldest = unknown ? duration(oldestUnknownMs) : 'none';
  const lag = messages?.unsent ? duration(messages.lagMs) : 'none';
  return (
    <div class="figures">
      {figure('Unknown', unknown, '#/records?state=unknown', unknown > 0)}
      {figure('Oldest unknown', oldest, '#/records?state=unknown', unknown > 0)}
      {figure('Running', running, '#/records?state=running')}
      {figure('Done', sampled ? estimate : done, '#/records?state=done')}
      {messages && figure('Outbox lag', lag, '#/messages', messages.stuck > 0)}
      {messages && figure('Stuck events', messages.stuck, '#/messages', messages.stuck > 0)}
      {messages && figure('Parked messages', messages.parked, '#/messages', messages.parked > 0)}
    </div>
  );
}

export function OverviewPage(): JSX.Element {
  const [spanMs, setSpanMs] = useState<number>();
  const asked = useAnswer('overview', { spanMs }, REFRESH_MS);
  const { output } = asked;
  if (!output) return <Freshness asked={asked} />;
  const { sampled, timeline, live } = output;
  return (
    <>
      <h1>Overview</h1>
      <Freshness asked={asked} />
      <Figures {...output} />
      <section class="card">
        <div class="row">
          <h2>Operations by state</h2>
          <select
            aria-label="Period"
            onChange={(event) => setSpanMs(Number(event.currentTarget.value) || undefined)}
          >
            {Object.entries(SPANS).map(([label, ms]) => (
              <option value={ms}>{label}</option>
            ))}
          </select>
        </div>
        <p class="quiet">
          First claimed in each {duration(timeline.stepMs)}.
          {sampled && ` Done is estimated from a sample of ${sampled.toLocaleString()}.`}
        </p>
        <Plot timeline={timeline} labels={{ done: 'Done', running: 'Running', unknown: 'Unknown' }} />
      </section>
      {live && (
        <section class="card">
          <h2>Duplicates, live</h2>
          <p class="quiet">
            In this process, in each {duration(live.stepMs)}. Replays and conflicts are normal; a mismatch is
            a reused key.
          </p>
          <Plot
            timeline={live}
            labels={{ replayed: 'Replays', 'in-progress': 'Conflicts', mismatch: 'Mismatches' }}
          />
        </section>
      )}
    </>
  );
}
