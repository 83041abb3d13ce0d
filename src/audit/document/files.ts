/** The files of a document, and the references between them. References are followed on demand, so cycles cost nothing. */
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, isAbsolute, resolve } from 'node:path';
import { unescape as percentDecoded } from 'node:querystring';
import { invalid, messageOf } from '../../base/errors.js';

export type Node = Record<string, unknown>;

export function isNode(value: unknown): value is Node {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

// Documents in the wild break their own schema, so a member of the wrong type reads as an empty one.
export const nodeOf = (value: unknown): Node => (isNode(value) ? value : {});
export const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
export const textOf = (value: unknown): string => (typeof value === 'string' ? value : '');

export function readText(path: string): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path));
  } catch (cause) {
    throw invalid(`Cannot read ${path}: ${messageOf(cause)}`, { cause });
  }
}

export function parseText(path: string, text: string): unknown {
  try {
    // JSON is YAML too, but its own parser is many times as fast.
    if (/^\s*\{\s*"/.test(text) ? !/\.ya?ml$/i.test(path) : /\.json$/i.test(path)) return JSON.parse(text);
    // Loaded on demand, since that takes longer than the audit of most documents. References are followed synchronously.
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
  readonly #homes = new WeakMap<object, string>();

  constructor(path: string, content: unknown) {
    this.#root = resolve(path);
    this.#files.set(this.#root, content);
  }

  /** What `value` stands for. Members beside a `$ref` override the target's, as in OpenAPI 3.1. */
  follow(value: unknown): Node {
    const chain = new Set<Node>();
    for (let node = value; isNode(node) && !chain.has(node); node = this.target(node)) chain.add(node);
    return chain.size === 1 ? nodeOf(value) : Object.assign({}, ...[...chain].reverse());
  }

  /** Where the node's own `$ref` points, if it has one. */
  target(node: Node): unknown {
    const reference = node.$ref;
    if (typeof reference !== 'string') return undefined;
    const [file = '', pointer = ''] = reference.split('#').map((part) => percentDecoded(part));
    // A document may come from anyone. It gets to name its sibling files, and no URL or other file.
    if (file && (/^[a-z][\w+.-]*:/i.test(file) || isAbsolute(file) || !/\.(?:json|ya?ml)$/i.test(file))) {
      this.warnings.add(`${reference} was not followed: only relative paths to JSON and YAML files are.`);
      return undefined;
    }
    const home = this.#homes.get(node) ?? this.#root;
    let found = /^(?:\/|$)/.test(pointer)
      ? this.#load(file ? resolve(dirname(home), file) : home)
      : undefined;
    for (const step of pointer.split('/').slice(1)) {
      const name = step.replaceAll('~1', '/').replaceAll('~0', '~');
      found = Object.hasOwn(Object(found), name) ? (found as Node)[name] : undefined;
    }
    if (found === undefined) this.warnings.add(`${reference} leads nowhere.`);
    return found;
  }

  #load(path: string): unknown {
    if (!this.#files.has(path)) {
      const content = parseText(path, readText(path));
      this.#files.set(path, content);
      this.#adopt(content, path);
    }
    return this.#files.get(path);
  }

  #adopt(value: unknown, path: string): void {
    if (typeof value !== 'object' || value === null || this.#homes.has(value)) return;
    this.#homes.set(value, path);
    for (const member of Object.values(value)) this.#adopt(member, path);
  }
}
