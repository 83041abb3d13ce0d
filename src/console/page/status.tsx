/** What the page says about itself: how fresh its figures are, and what came of the last action. */
import type { JSX } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { connection } from './connection.js';
import { Problem } from './parts.js';
import type { Asked } from './server.js';
import { Shared } from './shared.js';

export interface Notice {
  done?: string;
  problems?: string[];
}

/** Shared, so that the result of a decision is shown even if its page has been left meanwhile. */
export const notice = new Shared<Notice | undefined>(undefined);

/** It takes the focus, since the button that was pressed has often gone with its record. */
export function NoticeBar(): JSX.Element | null {
  const shown = notice.use();
  const box = useRef<HTMLDivElement>(null);
  // A dialog that closes in the same turn holds the focus until its own render, which may come after this one.
  useLayoutEffect(() => queueMicrotask(() => box.current?.focus()), [shown]);
  if (!shown) return null;
  return (
    <div ref={box} class="notice" tabIndex={-1}>
      {shown.done && (
        <p role="status" class="success">
          {shown.done}
        </p>
      )}
      {shown.problems?.map((problem) => (
        <Problem error={problem} />
      ))}
    </div>
  );
}

/** Stands above whatever `asked` fills in. The style sheet dims what follows a stale one. */
export function Freshness({ asked: { at, error, isCurrent, reload } }: { asked: Asked }): JSX.Element {
  const problem = connection.use().problem ?? error;
  const time = `${at?.slice(11, 19)} UTC`;
  if (problem)
    return <Problem error={at ? `${problem} What is shown is stale: it is from ${time}.` : problem} stale />;
  return (
    <p class="quiet freshness">
      {isCurrent ? `As of ${time}` : 'Loading…'}{' '}
      <button type="button" class="link" onClick={reload}>
        Refresh
      </button>
    </p>
  );
}
