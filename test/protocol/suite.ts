import { describe } from 'vitest';
import { answerTests } from './answers.js';
import { identityTests } from './identity.js';
import { jsonRpcTests } from './json-rpc.js';
import { keyTests } from './keys.js';
import { outcomeTests } from './outcomes.js';
import { redirectTests } from './redirects.js';
import { replayTests } from './replay.js';

/**
 * The protocol, from outside. `front.start(api, settings)` starts a server that protects `api`, and gives its
 * `url` and its `store` file. Settings are `store`, `lease`, `storeTimeout`, `requireKey`, `routes`, `notApplied`,
 * `maxBodyMib`, and `timeout`, after which a request whose client has gone is unknown. With `ownProcess` the
 * server must be a process of its own, and gives `kill` too. `front.briefTimeout` is the shortest `timeout` that
 * leaves other requests alone.
 */
export function protocolSuite(front) {
  describe('which requests are the same', () => identityTests(front));
  describe('where a key is found, and under which name', () => keyTests(front));
  describe('what an answer means', () => answerTests(front));
  describe('redirects', () => redirectTests(front));
  describe('JSON-RPC', () => jsonRpcTests(front));
  describe('what a replay holds', () => replayTests(front));
  describe('what an outcome does to the key', () => outcomeTests(front));
}
