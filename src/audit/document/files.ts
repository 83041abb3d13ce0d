/** The files of a document, and the references between them. References are followed on demand, so cycles cost nothing. */

import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, isAbsolute, resolve } from 'node:path';
import { unescape as percentDecoded } from 'node:querystring';
import { explained, invalid, messageOf } from '../../base/errors.js';

export type DocumentNode = Record<string, unknown>;

export function isNode(value: unknown): value is DocumentNode {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

// Documents in the wild break their own schema, so a member of the wrong type reads as an empty one.
export const nodeOf = (value: unknown): DocumentNode => (isNode(value) ? value : {});
export const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
export const textOf = (value: unknown): string => (typeof value === 'string' ? value : '');

export function readText(path: string): string {
  return explained(`Cannot read ${path}`, () =>
    new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path)),
  );
}

export function parseText(path: string, text: string): unknown {
  try {
    // JSON is YAML too, but its own parser is many times as fast.
    if (/^\s*\{\s*"/.test(text) ? !/\.ya?ml$/i.test(path) : /\.json$/i.test(path)) return JSON.parse(text);
    // Loading the YAML parser takes longer than most audits, so it is loaded on demand. That uses `require`, since
    // references are followed synchronously.
    const { parse } = createRequire(import.meta.url)('yaml') as typeof import('yaml');
    return parse(text.replace(/\r\n?/g, '\n'), {
      merge: true,
      uniqueKeys: false,
      maxAliasCount: 10_000,
      logLevel: 'error',
    });
  } catch (cause) {
    throw invalid(`Cannot read ${path}: ${messageOf(cause).split('\n', 1)[0]?.replace(/:$/, '')}`, { cause });
  }
}

export class References {
  /** One sentence for each part that was left out, such as a reference that leads nowhere. */
  readonly warnings = new Set<string>();
  readonly #root: string;
  readonly #files = new Map<string, unknown>();
  /** The file of each object that is not in the root. */
  readonly #fileOf = new WeakMap<object, string>();

  constructor(path: string, content: unknown) {
    this.#root = resolve(path);
    this.#files.set(this.#root, content);
  }

  /** What `value` stands for. Members beside a `$ref` override the target's, as in OpenAPI 3.1. */
  follow(value: unknown): DocumentNode {
    const chain = new Set<DocumentNode>();
    for (let node = value; isNode(node) && !chain.has(node); node = this.target(node)) chain.add(node);
    return chain.size === 1 ? nodeOf(value) : Object.assign({}, ...[...chain].reverse());
  }

  /** Where the node's own `$ref` points, if it has one. */
  target(node: DocumentNode): unknown {
    const reference = node.$ref;
    if (typeof reference !== 'string') return undefined;
    const [file = '', pointer = ''] = reference.split('#').map((part) => percentDecoded(part));
    // A document may come from anyone. It may refer only to JSON and YAML files, by a relative path.
    if (file && (/^[a-z][\w+.-]*:/i.test(file) || isAbsolute(file) || !/\.(?:json|ya?ml)$/i.test(file))) {
      this.warnings.add(`${reference} was not followed: only relative paths to JSON and YAML files are.`);
      return undefined;
    }
    const base = this.#fileOf.get(node) ?? this.#root;
    let found = /^(?:\/|$)/.test(pointer)
      ? this.#load(file ? resolve(dirname(base), file) : base)
      : undefined;
    for (const step of pointer.split('/').slice(1)) {
      const name = step.replaceAll('~1', '/').replaceAll('~0', '~');
      found = Object.hasOwn(Object(found), name) ? (found as DocumentNode)[name] : undefined;
    }
    if (found === undefined) this.warnings.add(`${reference} leads nowhere.`);
    return found;
  }

  #load(path: string): unknown {
    if (!this.#files.has(path)) {
      const content = parseText(path, readText(path));
      this.#files.set(path, content);
      this.#noteFile(content, path);
    }
    return this.#files.get(path);
  }

  #noteFile(value: unknown, path: string): void {
    if (typeof value !== 'object' || value === null || this.#fileOf.has(value)) return;
    this.#fileOf.set(value, path);
    for (const member of Object.values(value)) this.#noteFile(member, path);
  }
}
