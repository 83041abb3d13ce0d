/**
 * Tells the calls that an undo makes from those of the flow's own code, since both use one `flow` object. A branch of
 * that code which wakes late must not start a step in the middle of the undoing.
 */
import { AsyncLocalStorage } from 'node:async_hooks';

const undoing = new AsyncLocalStorage<object>();
let runs = 0;

export function runUndo<T>(run: object, undo: () => T): T {
  return undoing.run(run, undo);
}

export function isInUndoOf(run: object): boolean {
  return undoing.getStore() === run;
}

/** Tracking slows every promise of the process, so it is on only while some run needs it. Returns a function that ends that need. */
export function trackUndos(): () => void {
  runs++;
  return () => {
    if (--runs === 0) undoing.disable();
  };
}
