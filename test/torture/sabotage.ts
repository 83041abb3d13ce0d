// Ways to break the ledger, each a replacement in a copy of the build. A run must notice every one.

export interface Sabotage {
  file: string;
  from: string;
  to: string;
}

const DECISION = 'ledger/record/claim-decision.js';
const LOST_COMMIT = {
  file: 'ledger/transaction/one-try.js',
  from: 'const ending = await ended(engine, plan, transaction.commit(writes));',
};
const lostCommitAs = (ending: string): Sabotage => ({
  ...LOST_COMMIT,
  to: `${LOST_COMMIT.from} if (ending.type === 'lost') ${ending}`,
});

export const SABOTAGE: Record<string, Sabotage> = {
  'steal-claim': {
    file: DECISION,
    from: "return { type: 'running' };",
    to: "return { type: claimant.canResume ? 'take-over' : 'running' };",
  },
  'trust-commit': lostCommitAs("ending.type = 'committed';"),
  'deny-commit': lostCommitAs(
    "return failed('commit', new NotAppliedError('No answer.', { operationId: started[0].insert.id }), started);",
  ),
  'rerun-unknown': {
    file: DECISION,
    from: "return { type: 'check' };",
    to: "return { type: 'take-over' };",
  },
  'expire-lease': {
    file: DECISION,
    from: "state === 'done' && isDue(record)",
    to: 'isDue(record)',
  },
  'ignore-input': {
    file: DECISION,
    from: 'record.fingerprint !== claimant.fingerprint',
    to: 'false',
  },
  'never-settle': {
    file: 'ledger/settle/checks.js',
    from: 'const proof =',
    to: "return 'unknown'; const proof =",
  },
  'never-heal': { file: 'ledger/failover/healer.js', from: 'await healing.run();', to: '' },
  'repeat-step': {
    file: 'flows/steps.js',
    from: 'const check = this.#settings.check ??',
    to: "const check = (() => ({ outcome: 'not-applied' })) ??",
  },
};

export function sabotaged(code: string, { file, from, to }: Sabotage): string {
  const parts = code.split(from);
  if (parts.length !== 2) throw new Error(`dist/${file} must hold this exactly once: ${from}`);
  return parts.join(to);
}
