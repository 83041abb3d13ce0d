import { bufferOf } from '../base/bytes.js';

export const POSTGRES_NOW = "floor(date_part('epoch', statement_timestamp()) * 1000)::bigint";

/** Milliseconds since 1970, whatever the session's time zone. The same throughout a statement. */
export const MYSQL_NOW = `TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000`;

/** Hexadecimal is quicker to parse, but in it the largest result would not fit MariaDB's default packet. */
export function mysqlBytes(value: Uint8Array | null): string {
  if (value === null) return 'NULL';
  const bytes = bufferOf(value);
  return bytes.length < 1024 ? `x'${bytes.toString('hex')}'` : `FROM_BASE64('${bytes.toString('base64')}')`;
}
