/** Stored responses, results and messages as text that a person can read. */

import { parse, stringify } from 'lossless-json';
import { unlessThrown } from '../base/errors.js';
import { json } from '../base/json.js';
import { isA } from '../base/realms.js';
import { codingsOf, decode } from '../http/content-coding.js';
import { type HeaderList, headerValue, MIB } from '../http/messages.js';

export const MAX_DECODED_BYTES = 64 * MIB;
const MAX_SHOWN_LENGTH = 200_000;

/** A value with a `body` or a `payload` is shown as HTTP is: its other members, a blank line, and the content. */
export function readable(value: unknown): string {
  const text = textOf(value);
  if (text.length <= MAX_SHOWN_LENGTH) return text;
  return `${text.slice(0, MAX_SHOWN_LENGTH)}\n… and ${text.length - MAX_SHOWN_LENGTH} more characters`;
}

function textOf(value: unknown): string {
  if (isContent(value)) return contentText(value, []);
  const { body, payload, headers, ...rest } = Object(value) as Record<string, unknown>;
  const content = body ?? payload;
  if (!isContent(content)) return json(value) ?? 'undefined';
  const fields = fieldsOf(headers);
  const lines = [...fieldsOf(rest), ...fields].map(([name, field]) => `${name}: ${field}`);
  const parts = [body, payload].filter((part) => part !== undefined && part !== null);
  const texts = parts.map((part) => (isContent(part) ? contentText(part, fields) : json(part)));
  return [lines.join('\n'), ...texts].join('\n\n').trim();
}

function isContent(value: unknown): value is string | Uint8Array {
  return typeof value === 'string' || isA(value, 'Uint8Array');
}

function fieldsOf(members: unknown): HeaderList {
  const entries: unknown[] = Array.isArray(members) ? members : Object.entries(members ?? {});
  return entries
    .filter((entry): entry is unknown[] => Array.isArray(entry) && entry[1] !== undefined)
    .map(([name, value]) => [String(name), typeof value === 'string' ? value : json(value, 0)]);
}

function contentText(content: string | Uint8Array, headers: HeaderList): string {
  if (typeof content === 'string') return indented(content);
  const bytes = decode(content, codingsOf(headerValue(headers, 'content-encoding')), MAX_DECODED_BYTES);
  const charset = /charset="?([\w-]+)/i.exec(headerValue(headers, 'content-type') ?? '')?.[1];
  const text =
    typeof bytes === 'string'
      ? undefined
      : unlessThrown(() => new TextDecoder(charset, { fatal: true }).decode(bytes));
  if (text !== undefined) return indented(text);
  return `${content.length} bytes that are not text. In base64:\n${Buffer.from(content).toString('base64')}`;
}

/** Lays JSON out without rounding its numbers. Other text stays as it is. */
function indented(text: string): string {
  if (text.length > MAX_SHOWN_LENGTH) return text;
  return unlessThrown(() => stringify(parse(text), null, 2)) ?? text;
}
