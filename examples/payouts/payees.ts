// Reads a list of payees as spreadsheets save it. Whatever could be read in two ways is refused, since it is money.
import { parse } from 'csv-parse/sync';
import { getAddress, isAddress, parseUnits } from 'viem';

export interface Payee {
  line: number;
  reference: string;
  address: string;
  /** In the token's smallest unit. */
  amount: bigint;
}

export type DecimalMark = '.' | ',';
interface Row {
  line: number;
  cells: string[];
}

const COLUMNS = ['reference', 'address', 'amount'];
const DELIMITERS = [',', ';', '\t', '|'];
/** Spreadsheets know the months of their user's language, and take JAN-01 for a date. */
const MONTHS = ['en', 'de', 'es', 'fr', 'it', 'nl', 'pl', 'pt', 'sv'].flatMap((locale) =>
  Array.from({ length: 12 }, (_, month) =>
    new Date(2000, month).toLocaleString(locale, { month: 'long' }).toLowerCase(),
  ),
);
/** Digits in groups of three or in one run, and then any decimals. */
const AMOUNTS: Record<DecimalMark, RegExp> = {
  '.': /^(\d*|[1-9]\d{0,2}(?:[,'’\s]\d{3})+)(?:\.(\d+))?$/,
  ',': /^(\d*|[1-9]\d{0,2}(?:[.'’\s]\d{3})+)(?:,(\d+))?$/,
};

/** Throws one error that names every bad line, so that nothing is paid from a file that has one. */
export function readPayees(file: Buffer, decimals: number, decimalMark?: DecimalMark): Payee[] {
  const rows = readRows(file);
  const marks = decimalMark ? [decimalMark] : possibleMarks(rows.map(({ cells }) => cells[2] as string));
  const lineOf = new Map<string, number>();
  const faults: string[] = [];
  const payees = rows.flatMap(({ line, cells: [reference = '', address = '', amount = ''] }) => {
    try {
      const payee = {
        line,
        reference: readReference(reference),
        address: readAddress(address),
        amount: readAmount(amount, marks, decimals),
      };
      const earlier = lineOf.get(payee.reference);
      if (earlier) throw new Error(`the reference "${reference}" is also on line ${earlier}.`);
      lineOf.set(payee.reference, line);
      return payee;
    } catch (error) {
      faults.push(`Line ${line}: ${(error as Error).message}`);
      return [];
    }
  });
  if (faults.length > 0) throw new Error(faults.join('\n'));
  return payees;
}

/** The rows under the header, with their cells in the order of `COLUMNS`. A title may stand above the header. */
function readRows(file: Buffer): Row[] {
  let failure: unknown;
  for (const delimiter of DELIMITERS) {
    const rows: Row[] = [];
    const isHeader = ({ cells }: Row): boolean =>
      COLUMNS.every((name) => cells.some((cell) => cell.toLowerCase() === name));
    try {
      parse(file, {
        delimiter,
        record_delimiter: ['\r\n', '\n', '\r'],
        bom: true,
        relax_column_count: true,
        relax_quotes: true,
        skip_records_with_empty_values: true,
        on_record: (cells, { lines }) =>
          void rows.push({ line: lines, cells: cells.map((cell) => cell.trim()) }),
      });
    } catch (error) {
      // With the wrong delimiter, quotes are in the wrong places.
      if (rows.some(isHeader)) failure = error;
      continue;
    }
    const at = rows.findIndex(isHeader);
    if (at >= 0) return pickColumns(rows[at] as Row, rows.slice(at + 1));
  }
  throw failure ?? new Error(`The file needs a header with the columns ${COLUMNS.join(', ')}.`);
}

function pickColumns(header: Row, rows: Row[]): Row[] {
  const names = header.cells.map((cell) => cell.toLowerCase());
  const twice = COLUMNS.find((name) => names.indexOf(name) !== names.lastIndexOf(name));
  if (twice) throw new Error(`Line ${header.line}: there are two columns named ${twice}.`);
  return rows
    .filter(({ cells }) => cells.some(Boolean))
    .map(({ line, cells }) => {
      // An amount such as 1,50 with no quotes round it would otherwise be paid as 1.
      if (cells.length > names.length && cells.slice(names.length).some(Boolean))
        throw new Error(`Line ${line}: it has more cells than the header.`);
      return { line, cells: COLUMNS.map((name) => cells[names.indexOf(name)] ?? '') };
    });
}

/** One amount such as 12.5 settles it for the whole file. If the file has both kinds, those with a comma are refused. */
function possibleMarks(amounts: string[]): DecimalMark[] {
  const marks: DecimalMark[] = ['.', ','];
  const fits = (amount: string): string => marks.filter((mark) => AMOUNTS[mark].test(amount)).join('');
  const shown = marks.find((mark) => amounts.some((amount) => fits(amount) === mark));
  return shown ? [shown] : marks;
}

function readAmount(text: string, marks: DecimalMark[], decimals: number): bigint {
  const readings = new Set(
    marks.flatMap((mark) => {
      const [, whole, fraction = ''] = AMOUNTS[mark].exec(text) ?? [];
      return whole === undefined ? [] : `${whole.replace(/\D/g, '') || '0'}.${fraction.replace(/0+$/, '')}`;
    }),
  );
  const [reading] = readings;
  if (!reading)
    throw new Error(
      `"${text}" is not an amount such as 1250${marks[0]}50. Format the column as plain numbers.`,
    );
  if (readings.size > 1)
    throw new Error(`"${text}" can be read in two ways. Pass --decimal-mark with . or ,`);
  if (reading.length - reading.indexOf('.') - 1 > decimals)
    throw new Error(`"${text}" has more than the token's ${decimals} decimals.`);
  const amount = parseUnits(reading, decimals);
  if (amount === 0n) throw new Error(`the amount "${text}" must be more than 0.`);
  return amount;
}

/** The reference is the key. It must not change when a spreadsheet saves the file again, or a rerun would pay twice. */
function readReference(text: string): string {
  if (!/^[ -~]+$/.test(text))
    throw new Error(`the reference "${text}" must be ASCII, which every encoding keeps, and not empty.`);
  if (isRewritten(text))
    throw new Error(
      `a spreadsheet takes the reference "${text}" for a date or a number, and rewrites it. Start it with a word, as in INV-1001.`,
    );
  return text.replace(/^0+(?=\d+$)/, '');
}

/** Digits are safe as a whole number of up to 15, or beside a word that is no part of a number, a date or a time. */
function isRewritten(text: string): boolean {
  if (/^(?:true|false|\d[\d.,]*e[+-]?\d+)$/i.test(text)) return true;
  if (/^\d{1,15}$|^\D+$/.test(text)) return false;
  return (text.toLowerCase().match(/[a-z]+/g) ?? []).every(isDateWord);
}

function isDateWord(word: string): boolean {
  return (
    word === 'am' || word === 'pm' || (word.length >= 3 && MONTHS.some((month) => month.startsWith(word)))
  );
}

function readAddress(text: string): string {
  if (!isAddress(text)) throw new Error(`"${text}" is not an address, or its checksum is wrong.`);
  return getAddress(text);
}
