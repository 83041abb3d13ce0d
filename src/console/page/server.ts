import { useEffect, useState } from 'preact/hooks';
import type { Actions } from '../actions.js';
import { connection, post } from './connection.js';

/** A value as it reads after a trip through JSON. */
export type Sent<T> = T extends Date ? string : T extends object ? { [Name in keyof T]: Sent<T[Name]> } : T;
export type Input<Name extends keyof Actions> = Parameters<Actions[Name]>[1];
export type Output<Name extends keyof Actions> = Sent<Awaited<ReturnType<Actions[Name]>>>;

/** How long an action that a person waits for may take. Searches have no limit, since one may read a whole store. */
const ACTION_TIMEOUT_MS = 10_000;

export function ask<Name extends keyof Actions>(
  action: Name,
  input: Input<Name>,
  signal = AbortSignal.timeout(ACTION_TIMEOUT_MS),
): Promise<Output<Name>> {
  return post(action, input, signal) as Promise<Output<Name>>;
}

export interface Asked<T = unknown> {
  /** The last one that came. It stays while another is awaited, or after a refresh has failed. */
  output?: T;
  /** When it came. */
  at?: string;
  error?: string;
  /** Whether `output` or `error` answers the present input, and no reload is awaited. */
  isCurrent: boolean;
  reload: () => void;
}

/** Asks whenever `input` changes or the server comes back, and `everyMs` after each answer while the page is in view. */
export function useAnswer<Name extends keyof Actions>(
  action: Name,
  input: Input<Name>,
  everyMs?: number,
): Asked<Output<Name>> {
  const [answer, setAnswer] = useState<{
    output?: Output<Name>;
    at?: string;
    error?: string;
    question?: string;
    round?: number;
  }>({});
  const [round, setRound] = useState(0);
  const { recoveries } = connection.use();
  const question = JSON.stringify([action, input]);
  useEffect(() => {
    const left = new AbortController();
    const { signal } = left;
    const load = async (first: boolean): Promise<void> => {
      if (first || !document.hidden) {
        const next = await ask(action, input, signal).then(
          (output) => ({ output, at: new Date().toISOString(), error: undefined }),
          (error: Error) => ({ error: error.message }),
        );
        if (signal.aborted) return;
        // The last output is kept through an error only if it was for the same input.
        setAnswer((last) => ({ ...(last.question === question && last), ...next, question, round }));
      }
      if (everyMs && !signal.aborted) setTimeout(() => void load(false), everyMs);
    };
    void load(true);
    return () => left.abort();
  }, [question, round, recoveries]);
  const isCurrent = answer.question === question && answer.round === round;
  return { ...answer, isCurrent, reload: () => setRound((last) => last + 1) };
}
