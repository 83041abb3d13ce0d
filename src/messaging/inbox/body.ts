/** Makes a payload of a body, as its headers say. */
import { unlessThrown } from '../../base/errors.js';
import { parseExactJson } from '../../base/json.js';
import { codingsOf, decode } from '../../http/content-coding.js';
import { CONTENT_ENCODING, CONTENT_TYPE, type MessageHeaders } from '../headers.js';

/** A few kilobytes can expand to more than the process holds. */
const MAX_DECOMPRESSED_BYTES = 16_000_000;
const UTF8 = new TextDecoder('utf-8', { fatal: true });
/** Matches the numbers that `JSON.parse` could round: those with 16 digits, or a huge exponent. */
const LONG_NUMBER = /\d(?:[\d.]{15}|[eE][+-]?\d{3})/;
/** AMQP's producers also put a character set in `content-encoding`, alone or after the compression. */
const CHARSET = /^(?:utf|iso|latin|windows|cp\d|(?:us-)?ascii|gb|big5|euc|shift|koi8)/;
/** What producers put in `content-encoding` for a body that is not encoded. */
const UNENCODED = /^(?:binary|[78]bit)$/;

/** JSON or text. A body of any other type is left as it came. */
export function decodeBody(body: Buffer, headers: MessageHeaders = {}): unknown {
  const [type = '', ...parameters] = (headers[CONTENT_TYPE] ?? 'json').toLowerCase().split(';');
  const isJson = type.trimEnd().endsWith('json');
  if (!isJson && !type.startsWith('text/')) return body;
  // Headers are often wrong, or left over from an earlier hop, so a body that is valid JSON in UTF-8 is taken as that.
  const plain = isJson ? unlessThrown(() => parseJson(UTF8.decode(body))) : undefined;
  if (plain !== undefined) return plain;

  const encodings = codingsOf(headers[CONTENT_ENCODING]?.replaceAll(':', ','));
  const charset =
    /charset\s*=\s*"?([^\s";]+)/.exec(parameters.join(';'))?.[1] ??
    encodings.find((name) => CHARSET.test(name));
  const codings = encodings.filter((name) => !CHARSET.test(name) && !UNENCODED.test(name));
  const isBase64 = headers['content-transfer-encoding']?.toLowerCase() === 'base64';
  const bytes = decompressed(isBase64 ? Buffer.from(body.toString(), 'base64') : body, codings);
  const text = decoderOf(charset, bytes).decode(bytes);
  return isJson ? parseJson(text) : text;
}

function parseJson(text: string): unknown {
  if (text === '') return null;
  return LONG_NUMBER.test(text) ? parseExactJson(text) : JSON.parse(text);
}

function decompressed(body: Buffer, codings: string[]): Buffer {
  const bytes = decode(body, codings, MAX_DECOMPRESSED_BYTES);
  if (bytes === 'too-large') throw new Error(`it expands to over ${MAX_DECOMPRESSED_BYTES} bytes`);
  if (bytes === 'undecodable')
    throw new Error(
      `its content-encoding is "${codings.join(', ')}", and it is no valid gzip, deflate or br`,
    );
  return bytes;
}

function decoderOf(charset: string | undefined, bytes: Buffer): typeof UTF8 {
  if (charset === undefined || charset === 'utf-8') return UTF8;
  // Java's UTF-16 is big-endian, behind a byte order mark. `TextDecoder` takes that name for little-endian.
  const isBigEndian = charset === 'utf-16' && (bytes[0] === 0xfe || bytes[0] === 0);
  return new TextDecoder(isBigEndian ? 'utf-16be' : charset, { fatal: true });
}
