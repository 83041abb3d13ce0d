import { messageOf } from '../base/errors.js';
import { Loop } from '../base/loop.js';
import type { Engine } from './engine.js';

/** Repeats `pass` in the background, once the store is open. The pauses vary, so that instances which started together drift apart. */
export function startChore(
  engine: Engine,
  name: string,
  everyMs: number,
  pass: () => Promise<unknown>,
): Loop {
  const { clock, activity } = engine;
  const pauseMs = (): number => everyMs * (0.75 + clock.random() / 4);
  const loop = new Loop({
    clock,
    pass: () => activity.during(pass),
    pauseMs,
    firstPauseMs: Number.POSITIVE_INFINITY,
    onError: (cause) => {
      const message = `The ${name} failed, and will be tried again. ${messageOf(cause)}`;
      engine.alarm({ code: 'CHORE_FAILED', message, cause });
    },
  });
  engine.opening.whenOpen(() => loop.wake(pauseMs()));
  return loop;
}
