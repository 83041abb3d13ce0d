import type { JSX } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Modal, NameField } from './modal.js';
import { counted, fieldsOf, Problem } from './parts.js';
import { type DecisionProgress, noticeOf, sendDecision } from './send-decision.js';
import { ask, type Input, type Output } from './server.js';
import { notice } from './status.js';

const OUTCOMES = ['applied', 'not-applied'] as const;
/** A preview reads every target. */
const PREVIEW_TIMEOUT_MS = 30_000;

type DialogStep = 'review' | 'confirm';
type AnswerInput = Input<'preview'>['answer'];
export type DecidedOutcome = AnswerInput['outcome'];
type Plan = Output<'preview'> & { answer: AnswerInput; note?: string };

/** What a person is about to decide. The targets are fixed when the dialog opens. */
export interface PendingDecision {
  outcome: DecidedOutcome;
  targets: Input<'preview'>['targets'];
  /** Which records these are, in a sentence. */
  about: string;
  /** Whether the one record is of an HTTP request. Absent for a list, whose records cannot share a result. */
  isHttp?: boolean;
}

export function ResolveButtons(props: {
  subject: string;
  onChoose: (outcome: DecidedOutcome) => void;
}): JSX.Element {
  return (
    <div class="actions">
      {OUTCOMES.map((outcome) => (
        <button type="button" onClick={() => props.onChoose(outcome)}>
          {props.subject} as {outcome.replace('-', ' ')}
        </button>
      ))}
    </div>
  );
}

interface DialogProps {
  decision: PendingDecision;
  /** `changed` says that the page's records may no longer be as it shows them. */
  onClose: (changed: boolean) => void;
}

/** First the answer and its reason, then a confirmation that says what it will do, and to which records. */
export function ResolveDialog({ decision, onClose }: DialogProps): JSX.Element {
  const { outcome, targets, about, isHttp } = decision;
  const words = outcome.replace('-', ' ');
  const [plan, setPlan] = useState<Plan>();
  const [error, setError] = useState<string>();
  const [busyWith, setBusyWith] = useState<DialogStep>();
  const [progress, setProgress] = useState<DecisionProgress>();
  const [closed] = useState(() => new AbortController());
  // The result is announced when the dialog unmounts, so that it is shown even if the user has left the page.
  const lastProgress = useRef<DecisionProgress>(undefined);
  useLayoutEffect(
    () => () => {
      closed.abort();
      if (lastProgress.current) notice.set(noticeOf(lastProgress.current, targets.length, words));
    },
    [],
  );

  const track = (next: DecisionProgress | undefined): void => {
    lastProgress.current = next;
    setProgress(next);
  };
  const run = (step: DialogStep, work: Promise<void>): void => {
    setBusyWith(step);
    setError(undefined);
    work
      .catch((failure: Error) => {
        track(undefined);
        setError(failure.message);
      })
      .finally(() => setBusyWith(undefined));
  };
  const review = async (fields: Record<string, string>): Promise<void> => {
    const answer = answerOf(outcome, fields);
    const preview = await ask('preview', { targets, answer }, AbortSignal.timeout(PREVIEW_TIMEOUT_MS));
    if (closed.signal.aborted) return;
    if (preview.targets.length > 0) return setPlan({ ...preview, answer, note: fields.note });
    track({ resolved: [], skipped: preview.skipped, unsure: 0 });
    onClose(true);
  };
  const confirm = async ({ targets: open, answer, note, skipped }: Plan, by?: string): Promise<void> => {
    await sendDecision({ targets: open, answer, note, by }, closed.signal, (next) =>
      track({ ...next, skipped: [...skipped, ...next.skipped] }),
    );
    if (!closed.signal.aborted) onClose(true);
  };

  const isSaving = busyWith === 'confirm';
  const cancel = (
    <button type="button" disabled={isSaving} onClick={() => onClose(false)}>
      Cancel
    </button>
  );
  return (
    <Modal
      title={plan ? `Resolve ${counted(plan.targets.length, 'record')} as ${words}?` : `Resolve as ${words}`}
      onCancel={isSaving ? undefined : () => onClose(false)}
    >
      <p>{about}</p>
      {plan ? (
        <form key="confirm" onSubmit={(event) => run('confirm', confirm(plan, fieldsOf(event).by))}>
          <PlanSummary plan={plan} />
          <div class="actions">
            {cancel}
            <NameField operator={plan.operator} />
            <button type="submit" class="primary" disabled={isSaving}>
              Confirm: {words}
            </button>
          </div>
          {isSaving && (
            <Saving progress={progress} total={plan.targets.length} onGiveUp={() => onClose(true)} />
          )}
        </form>
      ) : (
        <form key="review" onSubmit={(event) => run('review', review(fieldsOf(event)))}>
          <label>
            Note: how do you know? <input name="note" required maxLength={2000} />
          </label>
          {outcome === 'applied' && isHttp !== undefined && <ResultFields isHttp={isHttp} />}
          <div class="actions">
            {cancel}
            <button type="submit" class="primary" disabled={busyWith === 'review'}>
              Review
            </button>
          </div>
        </form>
      )}
      <Problem error={error} />
    </Modal>
  );
}

function PlanSummary({ plan: { groups, skipped, result, consequence } }: { plan: Plan }): JSX.Element {
  return (
    <>
      <ul class="covered">
        {groups.map(({ count, route, cause }) => (
          <li>
            {count.toLocaleString()} × <code>{route}</code> <span class="quiet">{cause}</span>
          </li>
        ))}
      </ul>
      {skipped[0] && (
        <p>
          Left out: {counted(skipped.length, 'record')} that changed meanwhile. {skipped[0].reason}
        </p>
      )}
      {result !== undefined && (
        <figure>
          <figcaption class="quiet">Retries will get this, and it cannot be corrected later</figcaption>
          <pre>{result}</pre>
        </figure>
      )}
      <Problem error={consequence} />
    </>
  );
}

function Saving({
  progress,
  total,
  onGiveUp,
}: {
  progress?: DecisionProgress;
  total: number;
  onGiveUp: () => void;
}): JSX.Element {
  if (!progress?.problem) {
    const saved = progress?.resolved.length;
    return <p role="status">Saving… {saved ? `${saved} of ${total}` : ''}</p>;
  }
  return (
    <>
      <Problem
        error={`${progress.problem} It is not known yet whether your decision was saved. It is being sent again, which is safe.`}
      />
      <div class="actions">
        <button type="button" onClick={onGiveUp}>
          Stop waiting
        </button>
      </div>
    </>
  );
}

function answerOf(
  outcome: AnswerInput['outcome'],
  { status, headers = '', body = '', result }: Record<string, string>,
): AnswerInput {
  if (!status && body) throw new Error('A body needs a status.');
  const lines = headers.split(/\r?\n/).filter((line) => line.trim());
  return { outcome, result, response: status ? { status: Number(status), headers: lines, body } : undefined };
}

function ResultFields({ isHttp }: { isHttp: boolean }): JSX.Element {
  return (
    <fieldset>
      <legend>What retries get (optional)</legend>
      {isHttp ? (
        <>
          <label>
            Status <input name="status" type="number" min="200" max="599" />
          </label>
          <label>
            Headers <textarea name="headers" rows={2} defaultValue="Content-Type: application/json" />
          </label>
          <label>
            Body <textarea name="body" rows={3} />
          </label>
        </>
      ) : (
        <label>
          Result, as JSON <textarea name="result" rows={3} />
        </label>
      )}
    </fieldset>
  );
}
