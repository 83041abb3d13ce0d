import { type ComponentChildren, Fragment, type JSX, type TargetedSubmitEvent } from 'preact';

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
] as const;

export function duration(ms: number): string {
  const [unit, size] = UNITS.find(([, each]) => ms >= each) ?? ['s', 1000];
  return `${Math.max(0, Math.floor(ms / size))} ${unit}`;
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString()} ${noun}${count === 1 ? '' : 's'}`;
}

export function Time({ at }: { at: string }): JSX.Element {
  const ago = Date.now() - Date.parse(at);
  return (
    <time dateTime={at}>
      <span>{at.replace('T', ' ').slice(0, 19)} UTC</span>{' '}
      {ago >= 0 && <span class="quiet">{duration(ago)} ago</span>}
    </time>
  );
}

export function Badge({ state }: { state: string }): JSX.Element {
  return <span class={`badge ${state}`}>{state.replace('-', ' ')}</span>;
}

export function recordLink(id: string, text: string, archived: boolean): JSX.Element {
  return (
    <a href={`#/record?id=${id}${archived ? '&archived' : ''}`}>
      <bdi>{text}</bdi>
    </a>
  );
}

export function Problem({
  error,
  stale,
}: {
  error: string | undefined;
  stale?: boolean;
}): JSX.Element | null {
  return error ? (
    <p role="alert" class={stale ? 'problem stale' : 'problem'}>
      {error}
    </p>
  ) : null;
}

/** `pages` is absent where only the next page is known to exist. */
export function Pager(props: {
  page: number;
  pages?: number;
  hasNext: boolean;
  onTurn: (page: number) => void;
}): JSX.Element | null {
  const { page, pages, hasNext, onTurn } = props;
  if (page === 1 && !hasNext) return null;
  // A disabled button would drop the focus on reaching the last page.
  const turn = (label: string, to: number, isOpen: boolean): JSX.Element => (
    <button type="button" aria-disabled={!isOpen} onClick={() => isOpen && onTurn(to)}>
      {label}
    </button>
  );
  return (
    <div class="actions pager">
      {turn('Previous', page - 1, page > 1)}
      <span>
        Page {page}
        {pages && ` of ${pages}`}
      </span>
      {turn('Next', page + 1, hasNext)}
    </div>
  );
}

/** By heading: what each column shows of an item. */
export type TableColumns<Item> = Record<string, (item: Item) => ComponentChildren>;

export function Table<Item>(props: {
  items: Item[];
  columns: TableColumns<Item>;
  /** What tells one row from another, if not the item's `id`. */
  keyOf?: (item: Item) => string;
  /** Text to show under an item's row, at full width. */
  detailOf?: (item: Item) => string | undefined;
}): JSX.Element | null {
  const { items, columns, detailOf, keyOf = (item) => (item as { id: string }).id } = props;
  if (items.length === 0) return null;
  const heads = Object.keys(columns).map((head) => <th scope="col">{head}</th>);
  const rows = items.map((item) => {
    const detail = detailOf?.(item);
    return (
      <Fragment key={keyOf(item)}>
        <tr>
          {Object.entries(columns).map(([head, cell]) => (
            <td data-head={head}>
              <div>{cell(item)}</div>
            </td>
          ))}
        </tr>
        {detail !== undefined && (
          <tr>
            <td colSpan={heads.length}>
              <pre>{detail}</pre>
            </td>
          </tr>
        )}
      </Fragment>
    );
  });
  return (
    <div class="card scrolls">
      <table>
        <thead>
          <tr>{heads}</tr>
        </thead>
        <tbody>{rows}</tbody>
      </table>
    </div>
  );
}

/** The text fields of a submitted form, less the empty ones. */
export function fieldsOf(event: TargetedSubmitEvent<HTMLFormElement>): Record<string, string> {
  event.preventDefault();
  return valuesOf(event.currentTarget);
}

export function valuesOf(form: HTMLFormElement): Record<string, string> {
  return Object.fromEntries([...new FormData(form)].filter(([, value]) => value !== '')) as Record<
    string,
    string
  >;
}
