import { hash } from 'node:crypto';
import { invalid, messageOf, RetrysafeError } from '../../base/errors.js';
import { ServerChangedError } from '../../ledger/front.js';
import { RedisConnection } from './connection.js';

type Argument = string | Buffer;

interface RedisEmitter {
  on(event: 'error', listener: () => void): unknown;
  off(event: 'error', listener: () => void): unknown;
}

/** A client or a cluster of node-redis 5 or later, or of ioredis. */
export type RedisClient = RedisEmitter &
  ({ sendCommand(...args: never[]): unknown } | { callBuffer(...args: never[]): unknown });

/** The members that we use of either library. */
interface EitherClient {
  isCluster?: boolean;
  options?: { keyPrefix?: Argument };
  /** A cluster or a pool of node-redis has no public way to its prefix. */
  _keyPrefix?: Argument;
  duplicate?(...args: unknown[]): Probe;
  callBuffer?(command: string, args: Argument[]): Promise<unknown>;
  sendCommand?(...args: unknown[]): Promise<unknown>;
  pipeline?(commands: Argument[][]): { exec(): Promise<[Error | null, unknown][]> };
  /** Of a pool of node-redis. */
  execute?<T>(work: (client: EitherClient) => Promise<T>): Promise<T>;
  getNodeClientForKey?(key: Argument): Promise<EitherClient>;
  withTypeMapping?(mapping: object): EitherClient;
}

/** A second client of ioredis. */
interface Probe extends RedisEmitter {
  connect(): Promise<unknown>;
  get(key: string): Promise<string | null>;
  disconnect(): void;
}

/** Has node-redis give bulk strings, whose type is `$`, as bytes. */
const AS_BYTES = { typeMapping: { ['$'.charCodeAt(0)]: Buffer } };

/** The code of the error with which a script refuses to run on another server than the one that it was meant for. */
export const CHANGED = 'CHANGED';

/** Errors that say nothing of the writes in a call, so that sending fewer would not help. */
const UNAVAILABLE = ['READONLY', 'LOADING', 'CLUSTERDOWN', 'MASTERDOWN', 'NOREPLICAS', 'MISCONF'];

export interface Script {
  source: string;
  sha: string;
}

export function script(source: string): Script {
  return { source, sha: hash('sha1', source) };
}

/** Runs scripts through either library, with the client's `keyPrefix` before each key. */
export class Scripts {
  /** Whether the keys of one script must share a slot. */
  readonly clustered: boolean;
  /** The client's own, or empty. */
  readonly keyPrefix: Argument;
  /** Reads a key as it is written here, with no `keyPrefix`. */
  readonly getUnprefixed: (key: string) => Promise<Argument | null>;
  readonly connection: RedisConnection;
  /** Sends commands in order on one connection: that to the server of the key which the first has after its name. */
  readonly #sendTogether: (key: string, commands: (key: Argument) => Argument[][]) => Promise<unknown[]>;
  readonly #send: (command: string, script: string, keys: string[], args: Argument[]) => Promise<unknown>;

  constructor(given: RedisClient) {
    const client = Object(given) as EitherClient;
    const { callBuffer, sendCommand } = client as Record<string, EitherClient['sendCommand']>;
    this.clustered = client.isCluster === true || 'masters' in client;
    this.keyPrefix = client.options?.keyPrefix ?? client._keyPrefix ?? '';
    this.connection = new RedisConnection(client);
    if (callBuffer) {
      // ioredis adds the prefix itself. In 5.4 it does so only if the command's name is in lower case.
      this.#send = (command, text, keys, args) =>
        callBuffer.call(client, command, [text, keys.length, ...keys, ...args]);
      this.getUnprefixed = (key) => getThroughCopy(client, key);
      this.#sendTogether = async (key, commands) =>
        ((await client.pipeline?.(commands(key)).exec()) ?? []).map(([error, reply]) => {
          if (error) throw error;
          return reply;
        });
    } else if (sendCommand && client.withTypeMapping && !('getSentinelNode' in client)) {
      // The mapping is given twice. Early releases read only the command's option, and later ones are slow unless the client has it too.
      const mapped = client.withTypeMapping(AS_BYTES.typeMapping);
      const send = (key: Argument | undefined, command: Argument[]): Promise<unknown> =>
        this.clustered
          ? sendCommand.call(mapped, key, false, command, AS_BYTES)
          : sendCommand.call(mapped, command, AS_BYTES);
      // node-redis never adds the prefix to a raw command.
      const prefix = Buffer.from(this.keyPrefix);
      this.#send = (command, text, given, args) => {
        const keys =
          prefix.length === 0 ? given : given.map((key) => Buffer.concat([prefix, Buffer.from(key)]));
        return send(keys[0], [command, text, String(keys.length), ...keys, ...args]);
      };
      this.getUnprefixed = (key) => send(key, ['GET', key]) as Promise<Buffer | null>;
      this.#sendTogether = async (given, commands) => {
        const key = Buffer.concat([prefix, Buffer.from(given)]);
        const on = (own: EitherClient): Promise<unknown[]> =>
          Promise.all(commands(key).map(async (command) => own.sendCommand?.(command)));
        if (client.execute) return client.execute(on);
        // Later releases send a cluster's WAIT to every node, whatever key they are given.
        if (client.getNodeClientForKey) return on(await client.getNodeClientForKey(key));
        return Promise.all(commands(key).map((command) => send(key, command)));
      };
    } else {
      throw invalid('redisStore needs a client or a cluster of node-redis 5 or later, or of ioredis.');
    }
  }

  run<Reply = Buffer>({ source, sha }: Script, keys: string[], args: Argument[] = []): Promise<Reply> {
    return this.#send('evalsha', sha, keys, args).catch((cause: unknown) => {
      return errorCodeOf(cause) === 'NOSCRIPT'
        ? this.#send('eval', source, keys, args).catch(rethrow)
        : rethrow(cause);
    }) as Promise<Reply>;
  }

  /**
   * Resolves to how many replicas have all that the server of `key` has taken so far, once `count` do or the time is up.
   * WAIT speaks only of the writes of its own connection, so it follows a write to `key`.
   */
  async awaitReplicas(key: string, count: number, timeoutMs: number): Promise<number> {
    const commands = (whole: Argument): Argument[][] => [
      ['set', whole, ''],
      ['wait', String(count), String(Math.ceil(timeoutMs))],
    ];
    const [, confirmed] = await this.#sendTogether(key, commands).catch((cause: unknown) => {
      throw new RetrysafeError('STORE_UNAVAILABLE', messageOf(cause), { cause });
    });
    return Number(confirmed);
  }
}

function rethrow(cause: unknown): never {
  const code = errorCodeOf(cause);
  if (code === CHANGED) throw new ServerChangedError();
  if (code && !UNAVAILABLE.includes(code)) throw cause;
  throw new RetrysafeError('STORE_UNAVAILABLE', messageOf(cause), { cause });
}

/** In Redis's protocol an error's code is its first word. Undefined if the error is the connection's. */
export function errorCodeOf(error: unknown): string | undefined {
  return /^([A-Z]{3,}) /.exec(messageOf(error))?.[1];
}

/** ioredis cannot leave its prefix out of one command. */
async function getThroughCopy(client: EitherClient, key: string): Promise<string | null> {
  const options = { keyPrefix: '', lazyConnect: true };
  const { redisOptions } = client.options as { redisOptions?: object };
  const copy = client.duplicate?.(
    ...(client.isCluster
      ? [[], { ...options, redisOptions: { ...redisOptions, keyPrefix: '' } }]
      : [options]),
  ) as Probe;
  copy.on('error', () => {});
  try {
    await copy.connect();
    return await copy.get(key);
  } finally {
    copy.disconnect();
  }
}
