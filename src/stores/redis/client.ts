import { hash } from 'node:crypto';
import { invalid, messageOf, RetrysafeError } from '../../base/errors.js';

type Argument = string | Buffer;

interface Emitter {
  on(event: 'error', listener: () => void): unknown;
  off(event: 'error', listener: () => void): unknown;
}

/** A client or a cluster of node-redis 5 or later, or of ioredis. */
export type RedisClient = Emitter &
  ({ sendCommand(...args: never[]): unknown } | { callBuffer(...args: never[]): unknown });

/** What the two libraries have, between them. */
interface EitherClient {
  isCluster?: boolean;
  callBuffer?(command: string, args: Argument[]): Promise<unknown>;
  sendCommand?(...args: unknown[]): Promise<unknown>;
  withTypeMapping?(mapping: object): EitherClient;
}

/** Has node-redis give bulk strings, whose type is `$`, as bytes. */
const AS_BYTES = { typeMapping: { ['$'.charCodeAt(0)]: Buffer } };

export interface Script {
  source: string;
  sha: string;
}

export function script(source: string): Script {
  return { source, sha: hash('sha1', source) };
}

/** Runs scripts through either library. */
export class Scripts {
  /** Whether the keys of one script must share a slot. */
  readonly clustered: boolean;
  readonly #send: (command: Argument[], key: Argument | undefined) => Promise<unknown>;

  constructor(given: RedisClient) {
    const client = Object(given) as EitherClient;
    const { callBuffer, sendCommand } = client as Record<string, EitherClient['sendCommand']>;
    this.clustered = client.isCluster === true || 'masters' in client;
    if (callBuffer) {
      this.#send = ([name, ...args]) => callBuffer.call(client, name, args);
    } else if (sendCommand && client.withTypeMapping && !('getSentinelNode' in client)) {
      // Early releases heed only the option, and later ones are slow to add it to a client that lacks it.
      const mapped = client.withTypeMapping(AS_BYTES.typeMapping);
      this.#send = this.clustered
        ? (command, key) => sendCommand.call(mapped, key, false, command, AS_BYTES)
        : (command) => sendCommand.call(mapped, command, AS_BYTES);
    } else {
      throw invalid('redisStore needs a client or a cluster of node-redis 5 or later, or of ioredis.');
    }
  }

  run<Reply = Buffer>({ source, sha }: Script, keys: string[], args: Argument[] = []): Promise<Reply> {
    const command = ['EVALSHA', sha, String(keys.length), ...keys, ...args];
    return this.#send(command, keys[0]).catch((cause: unknown) => {
      if (messageOf(cause).startsWith('NOSCRIPT'))
        return this.#send(['EVAL', source, ...command.slice(2)], keys[0]);
      // A reply of the server's starts with its code. Anything else is the connection.
      if (/^[A-Z]{3,} /.test(messageOf(cause))) throw cause;
      throw new RetrysafeError('STORE_UNAVAILABLE', messageOf(cause), { cause });
    }) as Promise<Reply>;
  }
}
