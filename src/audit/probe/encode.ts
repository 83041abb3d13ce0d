import type { RequestBody } from '../document/endpoint.js';
import { isNode } from '../document/files.js';

/** Fixed, so that a repeat has the same bytes. */
const BOUNDARY = 'retrysafe-audit-7f3a9c51';

export function encodeBody(
  value: unknown,
  declared: RequestBody | undefined,
): { type: string; text: string } {
  const type = !declared || declared.mediaType.includes('*') ? 'application/json' : declared.mediaType;
  if (type.includes('x-www-form-urlencoded') && isNode(value)) {
    return { type, text: String(new URLSearchParams(fieldsOf(value, ''))) };
  }
  if (type.startsWith('multipart/') && isNode(value)) {
    const parts = Object.entries(value).map(([name, member]) => {
      const schema = declared?.schema.properties.get(name);
      const isFile = schema?.type === 'file' || schema?.keywords.format === 'binary';
      const quoted = name.replace(/["\r\n]/g, encodeURIComponent);
      const file = isFile ? '; filename="audit.txt"\r\nContent-Type: text/plain' : '';
      return `--${BOUNDARY}\r\nContent-Disposition: form-data; name="${quoted}"${file}\r\n\r\n${asText(member)}\r\n`;
    });
    return {
      type: `multipart/form-data; boundary=${BOUNDARY}`,
      text: `${parts.join('')}--${BOUNDARY}--\r\n`,
    };
  }
  return { type, text: type.includes('json') ? JSON.stringify(value) : asText(value) };
}

export function asText(value: unknown): string {
  return typeof value === 'string' ? value : JSON.stringify(value);
}

/** Objects as `a[b]=1`, and lists of plain values as `a=1&a=2`. */
export function fieldsOf(value: unknown, name: string): [string, string][] {
  if (typeof value !== 'object' || value === null) return [[name, asText(value ?? '')]];
  return Object.entries(value).flatMap(([member, each]) => {
    if (Array.isArray(value) && typeof each !== 'object') return fieldsOf(each, name);
    return fieldsOf(each, name ? `${name}[${member}]` : member);
  });
}
