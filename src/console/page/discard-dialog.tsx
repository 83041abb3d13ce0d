import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { RequestError } from './connection.js';
import { Modal, NameField } from './modal.js';
import { counted, fieldsOf, Problem } from './parts.js';
import { ask, type Output } from './server.js';
import { type Notice, notice } from './status.js';

interface DiscardProps {
  message: Output<'messages'>['held'][number];
  operator: string | undefined;
  onClose: () => void;
}

/** For an action on a message that failed. `done` is what it would have been, such as "discarded". */
export function failureNotice({ message, isRefusal }: RequestError, done: string): Notice {
  const doubt = `It is not known whether it was ${done}. Look again once the server answers.`;
  return { problems: [`${message} ${isRefusal ? 'Nothing was changed.' : doubt}`] };
}

export function DiscardDialog({ message, operator, onClose }: DiscardProps): JSX.Element {
  const { id, box, name, behind } = message;
  const [busy, setBusy] = useState(false);
  const discard = async ({ reason = '', by }: Record<string, string>): Promise<void> => {
    setBusy(true);
    const result = await ask('discard', { id, reason, by }).then(
      () => ({ done: `Discarded ${id}.` }),
      (failure: RequestError) => failureNotice(failure, 'discarded'),
    );
    onClose();
    notice.set(result);
  };
  const next = behind ? ` The ${counted(behind, 'event')} behind it will go out without it.` : '';
  return (
    <Modal
      title={`Discard this ${box === 'outbox' ? 'event' : 'message'}?`}
      onCancel={busy ? undefined : onClose}
    >
      <form onSubmit={(event) => void discard(fieldsOf(event))}>
        <p>
          <code>{id}</code> of <bdi>{name}</bdi>
        </p>
        <Problem
          error={`It is deleted for good, and is not tried again. A try that is under way may still deliver it.${next}`}
        />
        <label>
          Reason <input name="reason" required pattern=".*\S.*" maxLength={2000} />
        </label>
        <div class="actions">
          <button type="button" disabled={busy} onClick={onClose}>
            Cancel
          </button>
          <NameField operator={operator} />
          <button type="submit" class="primary" disabled={busy}>
            Confirm: discard
          </button>
        </div>
      </form>
    </Modal>
  );
}
