import type { JSX, Ref } from 'preact';

/** As the address spells them. The form has a field for each but a group's `route` and `cause`. */
export type TypedFilter = Partial<Record<'state' | keyof typeof LABELS, string>>;

const PLACES = { '': 'Any state', unknown: 'Unknown', running: 'Running', done: 'Done', archived: 'Archive' };
const LABELS = {
  key: 'Key or id',
  path: 'Path',
  status: 'Status',
  newerThan: 'Newer than',
  olderThan: 'Older than',
  kind: 'Kind',
  scope: 'Scope',
  route: 'Route',
  cause: 'Cause',
};
const EXAMPLES = {
  key: '',
  path: '/orders/*',
  status: '5xx',
  newerThan: '1h',
  olderThan: '5m',
  kind: '',
  scope: '',
};

/** The fields in a fixed order, so that two filters can be compared as JSON. A key is not trimmed, since it may hold spaces. */
export function filterOf(fields: Record<string, string | undefined>): TypedFilter {
  const names = ['state', ...Object.keys(LABELS)];
  const values = names.map((name) => [name, name === 'key' ? fields[name] : fields[name]?.trim()]);
  return Object.fromEntries(values.filter(([, value]) => value));
}

export function describeFilter({ state: _state, ...filter }: TypedFilter): string {
  const parts = Object.entries(filter).map(
    ([name, value]) => `${LABELS[name as keyof typeof LABELS].toLowerCase()} "${value}"`,
  );
  return parts.length === 0
    ? 'Every unknown record, with no filter.'
    : `The unknown records with ${parts.join(', ')}.`;
}

export function FilterForm(props: {
  filter: TypedFilter;
  formRef: Ref<HTMLFormElement>;
  onSubmit: () => void;
}): JSX.Element {
  const { filter, formRef, onSubmit } = props;
  const submit = (event: Event): void => {
    event.preventDefault();
    onSubmit();
  };
  return (
    <form ref={formRef} class="card filters" role="search" onSubmit={submit}>
      <label>
        State
        <select name="state" onChange={submit}>
          {Object.entries(PLACES).map(([value, label]) => (
            <option key={value} value={value} selected={value === (filter.state ?? '')}>
              {label}
            </option>
          ))}
        </select>
      </label>
      {(Object.keys(EXAMPLES) as (keyof typeof EXAMPLES)[]).map((name) => (
        <label>
          {LABELS[name]}{' '}
          <input
            name={name}
            defaultValue={filter[name]}
            placeholder={EXAMPLES[name] && `e.g. ${EXAMPLES[name]}`}
          />
        </label>
      ))}
      <button type="submit">Search</button>
    </form>
  );
}
