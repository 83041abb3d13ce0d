import { onTestFinished } from 'vitest';
import { openFlows } from '../../src/flows/index.js';
import { applied, NotAppliedError, notApplied } from '../../src/index.js';
import { testLedger } from '../support/ledger.js';

export const order = { key: 'order-1' };
export const HOUR_MS = 3_600_000;

/** It takes every charge that reaches it, unless the reference was voided first. */
export function testBank() {
  const [charges, voided] = [[], new Set()];
  return {
    charges,
    charge({ attemptId }) {
      if (voided.has(attemptId)) throw new NotAppliedError('voided');
      charges.push(attemptId);
      return `ch_${charges.length}`;
    },
    check({ attemptId }) {
      voided.add(attemptId);
      return charges.includes(attemptId) ? applied(`ch_${charges.indexOf(attemptId) + 1}`) : notApplied();
    },
  };
}

export async function flowsOn(ledger, definitions, options = {}) {
  const flows = await openFlows({ ledger, flows: definitions, pollEvery: 'never', ...options });
  onTestFinished(() => flows.close({ timeout: 1 }));
  return flows;
}

/** A flow on a memory store, which moves only when the test says so. `did` lists the effects, and `does` makes one. */
export async function testFlow(definition, ledgerOptions = {}) {
  const world = await testLedger({ lease: '3s', ...ledgerOptions });
  const flows = await flowsOn(world.ledger, [definition]);
  const status = () => flows.status(definition, order);
  /** Moves the store's clock, and works on what is due. */
  const later = async (ms = 0, worker = flows) => {
    world.clock.aheadMs += ms;
    await worker.runDue();
    return worker.status(definition, order);
  };
  return {
    ...world,
    flows,
    status,
    later,
    start: (input?) => flows.start(definition, { ...order, input }).then(() => later()),
    /** Another process, with this code. */
    deploy: async (next = definition) => flowsOn(await world.another(), [next]),
    codes: () => world.alarms.map(({ code }) => code),
  };
}

export function effects() {
  const did = [];
  const does =
    (name, value = name) =>
    () => (did.push(name), value);
  return { did, does };
}

export const decline = () => Promise.reject(new NotAppliedError('declined'));
export const statesOf = ({ steps }) => Object.fromEntries(steps.map(({ name, state }) => [name, state]));
