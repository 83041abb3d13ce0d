import { setTimeout as delay } from 'node:timers/promises';
import type { Outcome } from '../base/errors.js';
import { publish } from '../base/events.js';
import { pauseMs } from '../retry/pause.js';
import { retryAfterMs } from '../retry/retry-after.js';
import { type AttemptReply, attempt, hedged } from './attempt.js';
import { batchLimitOf, limitBatches, refusesBatch } from './batches.js';
import { RpcError, type RpcErrorObject } from './errors.js';
import { isRevert, isTransient, type Judgement, judge } from './judge.js';
import { type MethodKind, transactionHashOf } from './methods.js';
import type { RpcEvent, RpcServer, RpcSettings } from './options.js';

const BACKOFF = { firstMs: 100, maxMs: 2000 };
const AVOID_MS = 5000;

export interface PendingCall {
  id: number | string;
  method: string;
  body: string;
  params: unknown;
  routing: CallRouting;
  /** A call that has ended has one of these two. */
  result?: unknown;
  error?: RpcError;
}

export interface CallRouting {
  kind: MethodKind;
  /** The endpoints that it may go to. */
  servers: RpcServer[];
  operationId?: string;
  signal?: AbortSignal;
}

interface FailedCall extends Judgement {
  call: PendingCall;
  error?: RpcErrorObject;
}

/** Calls that travel together, through all of their attempts: one of any kind, or several reads. */
export class CallGroup {
  readonly #settings: RpcSettings;
  readonly #routing: CallRouting;
  readonly #giveUpAt: number;
  readonly #tried = new Set<RpcServer>();
  #servers: RpcServer[];
  #attempts = 0;
  #outcome: Outcome = 'not-applied';
  #wasSent = false;

  constructor(
    settings: RpcSettings,
    routing: CallRouting,
    giveUpAt = performance.now() + settings.deadlineMs,
  ) {
    this.#settings = settings;
    this.#routing = routing;
    this.#servers = routing.servers;
    this.#giveUpAt = giveUpAt;
  }

  /** Gives each call its result or its error. */
  async run(calls: PendingCall[]): Promise<void> {
    const { budget } = this.#settings;
    const { origin } = this.#choose().endpoint;
    budget.earn(origin, performance.now());
    for (let waiting = calls, spent = 0; ; ) {
      if (waiting.length > batchLimitOf(this.#choose())) return this.#split(waiting);
      const received = await this.#attempt(waiting);
      if (waiting.length > 1 && refusesBatch(received)) {
        limitBatches(received.server, Math.ceil(waiting.length / 2));
        return this.#split(waiting);
      }
      const failed = waiting.flatMap((call) => this.#settle(call, received) ?? []);
      if (failed.length === 0) return budget.refund(origin, performance.now(), spent);

      let pause = this.#pauseAfter(received, failed);
      if (pause && budget.spend(origin, performance.now())) spent++;
      else if (pause) pause = undefined;
      const suspects = this.#suspectsOfBatching(failed, pause);
      waiting = [];
      for (const item of failed) {
        if (suspects.includes(item)) continue;
        const again =
          pause !== undefined && (item.next === 'retry' || (item.next === 'elsewhere' && pause === 0));
        if (again) {
          this.#emit('retry', item.call, received.server, item);
          waiting.push(item.call);
        } else this.#fail(item, received);
      }
      if (waiting.length === 0 && suspects.length === 0) return;
      // An abort ends the pause, and the next attempt is then never sent.
      if (pause) await delay(pause, undefined, { signal: this.#routing.signal }).catch(() => {});
      if (suspects.length > 0) await this.#trySingly(suspects, received);
      if (waiting.length === 0) return;
    }
  }

  /** Prefers an endpoint that is untried and has not failed lately, then any untried one, then each in turn. */
  #choose(): RpcServer {
    const fresh = this.#servers.filter((server) => !this.#tried.has(server));
    const healthy = fresh.find((server) => server.avoidUntil <= performance.now());
    return healthy ?? fresh[0] ?? (this.#servers[this.#attempts % this.#servers.length] as RpcServer);
  }

  #attempt(calls: PendingCall[]): Promise<AttemptReply> {
    const { timeoutMs, hedgeAfterMs } = this.#settings;
    const { kind, operationId, signal } = this.#routing;
    const server = this.#choose();
    this.#tried.add(server);
    this.#attempts++;
    for (const call of calls) this.#emit('request', call, server);
    const leftMs = Math.min(timeoutMs, this.#giveUpAt - performance.now());
    const request = { calls, operationId, timeoutMs: Math.ceil(leftMs), signal };
    const spare = kind === 'read' && hedgeAfterMs ? this.#choose() : server;
    return spare === server
      ? attempt(server, request)
      : hedged(server, spare, hedgeAfterMs as number, request);
  }

  #settle(call: PendingCall, { server, reply: { end }, responses }: AttemptReply): FailedCall | undefined {
    const response = responses.get(call.id);
    if (response && !response.error) {
      this.#emit('result', call, server);
      call.result = response.result;
      return undefined;
    }
    const { kind, operationId } = this.#routing;
    const error = response?.error ?? responses.get(null)?.error;
    const key = server.honoursKeys ? operationId : undefined;
    const { outcome, next, reason } = judge({ kind, key, end, error, earlier: this.#outcome });
    this.#outcome = outcome;
    this.#wasSent ||= end.stage !== 'never-sent';
    // A write that may have been applied stays with this endpoint, since no other knows its key.
    if (outcome !== 'not-applied') this.#servers = [server];
    return { call, error, next, reason, outcome: kind === 'signed' && this.#wasSent ? 'unknown' : outcome };
  }

  /** The pause before the next attempt: 0 to fail over at once, and undefined to stop. */
  #pauseAfter({ server, reply: { end }, responses }: AttemptReply, failed: FailedCall[]): number | undefined {
    const remainingMs = this.#giveUpAt - performance.now();
    if (this.#routing.signal?.aborted) return undefined;
    const headers = 'status' in end ? end.headers : undefined;
    const asked = retryAfterMs(headers?.get('retry-after'), Date.now(), headers?.get('date'));
    const goesOn = failed.some((item) => item.next !== 'stop');
    if (goesOn || responses.size === 0)
      server.avoidUntil = performance.now() + Math.max(AVOID_MS, asked ?? 0);
    if (!goesOn || this.#attempts >= this.#settings.attempts || remainingMs <= 0) return undefined;
    if (this.#servers.some((other) => !this.#tried.has(other))) return 0;
    if (failed.every((item) => item.next !== 'retry')) return undefined;
    const facts = { attempts: this.#attempts, retryAfterMs: asked, remainingMs, random: Math.random() };
    return pauseMs(BACKOFF, facts);
  }

  /** Calls that got the same error and have one attempt left at most. The endpoint may be refusing batches without saying so. */
  #suspectsOfBatching(failed: FailedCall[], pause: number | undefined): FailedCall[] {
    const last = failed.at(-1) as FailedCall;
    const alike = failed.filter(
      ({ error }) => error?.message === last.error?.message && !(error && isRevert(error)),
    );
    const isLastChance =
      last.next === 'retry'
        ? !!pause && this.#attempts + 1 === this.#settings.attempts
        : last.next === 'stop' || pause !== 0;
    return alike.length > 1 && isLastChance && !this.#routing.signal?.aborted ? alike : [];
  }

  /** Sends one by itself, and the others only if it fares better, so that an outage or a rate limit is not multiplied. */
  async #trySingly(suspects: FailedCall[], received: AttemptReply): Promise<void> {
    const [{ call: first, error }, ...others] = suspects as [FailedCall, ...FailedCall[]];
    const routing = { ...this.#routing, servers: [received.server] };
    await new CallGroup({ ...this.#settings, attempts: 1 }, routing, this.#giveUpAt).run([first]);
    const alone = first.error?.rpc;
    if (!first.error || (alone && alone.message !== error?.message && !isTransient(alone))) {
      limitBatches(received.server, 1);
      return this.#runApart(others.map(({ call }) => [call]));
    }
    for (const item of others) this.#fail(item, received);
  }

  /** Halves a batch until the endpoint takes it. Some endpoints take no batches, and most limit their size. */
  #split(calls: PendingCall[]): Promise<void> {
    return this.#runApart([calls.slice(0, calls.length >> 1), calls.slice(calls.length >> 1)]);
  }

  /** Each part starts its attempts afresh, within this group's deadline. */
  async #runApart(parts: PendingCall[][]): Promise<void> {
    await Promise.all(
      parts.map((part) => new CallGroup(this.#settings, this.#routing, this.#giveUpAt).run(part)),
    );
  }

  #fail(failed: FailedCall, { server, reply }: AttemptReply): void {
    const { call, error, outcome, reason } = failed;
    const { method, params } = call;
    this.#emit('failure', call, server, failed);
    const { kind, operationId, signal } = this.#routing;
    const endpoint = server.endpoint.origin;
    const status = 'status' in reply.end ? reply.end.status : undefined;
    let detail = reply.end.stage === 'answered' ? error?.message : reply.text;
    if (reply.end.stage === 'answered' && !error) detail = `HTTP ${status}, with no response to the call`;
    const cause = signal?.aborted ? 'The call was aborted' : reason;
    const because = detail && !cause.includes(detail) ? `${cause} (${detail})` : cause;
    const hash = kind === 'signed' ? transactionHashOf(method, params) : undefined;
    const advice = {
      applied: ' It was applied. Do not repeat it.',
      'not-applied': kind === 'read' ? '' : ' It was not applied.',
      unknown: ' It may have been applied: find out before you make it again.',
    }[outcome];
    const message = `${method} failed at ${endpoint}. ${because.replace(/\.$/, '')}.${advice}${hash ? ` Its hash is ${hash}.` : ''}`;
    const details = { method, endpoint, attempts: this.#attempts, status, rpc: error, operationId, hash };
    call.error = new RpcError(outcome, message, details);
  }

  #emit(type: RpcEvent['type'], { method }: PendingCall, server: RpcServer, failed?: FailedCall): void {
    const event: RpcEvent = {
      source: 'rpc',
      type,
      method,
      endpoint: server.endpoint.origin,
      attempt: this.#attempts,
      operationId: this.#routing.operationId,
      outcome: failed?.outcome,
      reason: failed?.reason,
    };
    publish(event, this.#settings.onEvent);
  }
}
