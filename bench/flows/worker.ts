// One library in a process of its own, since DBOS turns on async hooks, which slow every promise of a process.
import { randomUUID } from 'node:crypto';
import pg from 'pg';
import { FLOW_CONTENDERS, type FlowContender, type Outside } from './contenders.js';

/** Steps that cost nothing, so that only the library is timed. */
const idle: Outside = { act: async (step) => ({ step }), findOrVoid: async () => false };

/** Each effect is a row. The bank takes any charge whose reference has not been voided. */
function recording(url: string, diesAfterCharge: boolean): Outside {
  const pool = new pg.Pool({ connectionString: url });
  return {
    async act(step, reference = randomUUID()) {
      await pool.query('INSERT INTO effects VALUES ($1, $2)', [reference, step]);
      if (diesAfterCharge && step === 'charge') process.kill(process.pid, 'SIGKILL');
      return { step };
    },
    async findOrVoid(reference) {
      await pool.query('INSERT INTO effects VALUES ($1, NULL) ON CONFLICT DO NOTHING', [reference]);
      const { rows } = await pool.query('SELECT step FROM effects WHERE reference = $1', [reference]);
      return rows[0].step !== null;
    },
  };
}

const [name, url, mode] = process.argv.slice(2) as [FlowContender, string, string];
const run = await FLOW_CONTENDERS[name](url, mode === 'idle' ? idle : recording(url, mode === 'dying'));
process.on('disconnect', () => process.exit());
process.on('message', ([count, callers]: [number, number]) => {
  void run(count, callers).then(() => process.send?.('done'));
});
process.send?.('ready');
