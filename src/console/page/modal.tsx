import type { ComponentChildren, JSX } from 'preact';
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { tryToken } from './connection.js';
import { fieldsOf, Problem } from './parts.js';

const NAME = 'retrysafe-name';

interface ModalProps {
  title: string;
  /** Called on Escape. Without it, the dialog cannot be dismissed. */
  onCancel?: () => void;
  children: ComponentChildren;
}

/** Open for as long as it is mounted. Afterwards the focus goes back to where it was. */
export function Modal({ title, onCancel, children }: ModalProps): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    return () => element?.close();
  }, []);
  // A new title is a new step. In a confirmation the first control is Cancel, so that a second Enter never confirms unread.
  useLayoutEffect(
    () => dialog.current?.querySelector<HTMLElement>('input, textarea, button')?.focus(),
    [title],
  );
  const cancel = (event: Event): void => {
    event.preventDefault();
    onCancel?.();
  };
  // A browser closes a dialog on a second Escape, even if the first was refused. The event comes a frame later, and also
  // after unmounting, when `onCancel` could close another dialog.
  const closed = (): void => {
    if (!dialog.current) return;
    if (onCancel) onCancel();
    else dialog.current.showModal();
  };
  return (
    <dialog ref={dialog} aria-labelledby={titleId} onCancel={cancel} onClose={closed}>
      <h2 id={titleId}>{title}</h2>
      {children}
    </dialog>
  );
}

/** Asks for a name, unless the app has said who is signed in. */
export function NameField({ operator }: { operator: string | undefined }): JSX.Element | null {
  if (operator) return null;
  return (
    <input
      name="by"
      aria-label="Your name"
      placeholder="Your name"
      required
      pattern=".*\S.*"
      defaultValue={localStorage.getItem(NAME) ?? ''}
      onInput={(event) => localStorage.setItem(NAME, event.currentTarget.value)}
    />
  );
}

/** The address stays as it is, so the page that was linked to shows once the token is in. */
export function TokenDialog(): JSX.Element {
  const [error, setError] = useState<string>();
  return (
    <Modal title="Enter the console's token">
      <form onSubmit={(event) => void tryToken(fieldsOf(event).token ?? '').then(setError)}>
        <p class="quiet">
          It is in the link that was printed at start, and changes at a restart unless one was set.
        </p>
        <label>
          Token, or that link <input name="token" type="password" autocomplete="off" required />
        </label>
        <Problem error={error} />
        <div class="actions">
          <button type="submit" class="primary">
            Continue
          </button>
        </div>
      </form>
    </Modal>
  );
}
