/**
 * What database drivers answer to a statement. A handler such as `(tx) => tx.query(…)` returns one as its result, and
 * beside the data it holds the driver's parsers or network buffers, which must not be stored.
 */

const ANSWERS = [
  // The `Result` of pg.
  { privateMember: '_parsers', data: ['command', 'rowCount', 'oid', 'rows', 'fields'] },
  // The `ColumnDefinition` of mysql2, which keeps all the bytes that arrived with it.
  {
    privateMember: '_orgNameStart',
    data: [
      'catalog',
      'schema',
      'table',
      'orgTable',
      'name',
      'orgName',
      'characterSet',
      'encoding',
      'columnLength',
      'columnType',
      'type',
      'flags',
      'decimals',
    ],
  },
];

/** The documented members of a driver's answer, or undefined for any other object. */
export function dataOfAnswer(value: object): object | undefined {
  const answer = ANSWERS.find(
    ({ privateMember, data }) => privateMember in value && data.every((name) => name in value),
  );
  return answer && Object.fromEntries(answer.data.map((name) => [name, Reflect.get(value, name)]));
}

/** The rows of postgres.js. What they keep privately describes the query, and is no part of the data. */
export function isRows(value: object): boolean {
  return Array.isArray(value) && 'command' in value && 'columns' in value && 'statement' in value;
}
