// The shipped rules, evaluated by Prometheus's own tool on series with a sample each minute.
import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { ROOT } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { scratch } from '../support/scratch.js';

const LATE = 'alarms_total{result="LATE_RESULT"}';
const LOST = 'alarms_total{result="RECORDS_LOST"}';
const MISSING = 'alarms_total{result="RECEIPT_MISSING"}';
const STUCK = 'flows_total{kind="checkout",result="stuck"}';
const PAUSED = 'flows_total{kind="checkout",result="paused"}';

/** Each has its series, and for each alert the minutes of the first 40 in which it fires. */
const SCENES = {
  'a deploy that settles itself within seconds, however long it rolls on': [
    {
      unknown_records: '0x5 2000x10 0x25',
      lingering_unknown_records: '0x40',
      // One of them is the retry of an operation that was first claimed an hour ago.
      oldest_unknown_seconds: '0x5 3x4 3600 3x4 0x25',
    },
    {},
  ],
  'a deploy that leaves records unknown': [
    {
      unknown_records: '0x5 2000x35',
      lingering_unknown_records: '0x6 2000x34',
      oldest_unknown_seconds: '0x5 30+60x35',
    },
    { UnknownOutcomesPilingUp: [7, 16], OldUnknownOutcome: [23, 40] },
  ],
  'the first missing receipt': [{ [MISSING]: '_x5 1x35' }, { ReceiptMissing: [5, 19] }],
  'a further missing receipt': [{ [MISSING]: '1x29 2x10' }, { ReceiptMissing: [0, 14, 30, 40] }],
  'a flow that is stuck until a person comes': [{ [STUCK]: '_x5 1x4 2x4 3x4 4x20' }, { FlowStuck: [5, 29] }],
  'flows that a rolling deploy pauses': [{ [PAUSED]: '_x5 3 9 12x33' }, {}],
  'a flow that stays paused': [{ [PAUSED]: '_x5 1 2x4 3x4 4x4 5x4 6x4 7x4 8x4' }, { FlowPaused: [21, 40] }],
  'the first late result': [{ [LATE]: '_x5 1x35' }, { EffectMayHaveHappenedTwice: [5, 19] }],
  'a failover that loses records': [{ [LOST]: '_x5 1x35' }, { RecordsLost: [5, 19] }],
};

describeWith(['promtool'], 'the alert rules', () => {
  test.for(Object.entries(SCENES))('in %s', ([, [series, firing]]) => {
    const firingAt = (minute) =>
      Object.entries(firing)
        .filter(([, spans]) =>
          spans.some((from, at) => at % 2 === 0 && from <= minute && minute <= spans[at + 1]),
        )
        .map(([name]) => ({ labels: `{alertname="${name}"}`, value: 1 }));
    const scene = {
      interval: '1m',
      input_series: Object.entries(series).map(([name, values]) => ({ series: `retrysafe_${name}`, values })),
      promql_expr_test: Array.from({ length: 41 }, (_, minute) => ({
        expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
        eval_time: `${minute}m`,
        exp_samples: firingAt(minute),
      })),
    };
    const path = scratch('scene.json');
    writeFileSync(path, JSON.stringify({ rule_files: [`${ROOT}/examples/alerts.yml`], tests: [scene] }));
    const { status, stdout, stderr } = spawnSync('promtool', ['test', 'rules', path], { encoding: 'utf8' });
    expect(status, stdout + stderr).toBe(0);
  });
});
