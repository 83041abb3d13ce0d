/** The sending side of one endpoint's probes: it keeps to the plan's limit, and keeps the evidence. */
import { setTimeout as sleep } from 'node:timers/promises';
import { within } from '../../base/clock.js';
import { systemClock } from '../../base/system-clock.js';
import { retryAfterMs } from '../../retry/retry-after.js';
import type { Redactor } from '../report/redact.js';
import type { ExchangeReport, ProbeName, ProbeReport } from '../report/report.js';
import type { ProbePlan } from './plan.js';
import { Requests } from './requests.js';
import { InconclusiveError, inconclusive, NoAnswerError, type ProbeResult, skipped } from './results.js';
import type { ProbeSettings } from './settings.js';
import { open, type ProbeAnswer, type SendResult, type WireRequest } from './wire.js';

const MAX_PAUSE_MS = 5000;
const RATE_LIMIT_RETRIES = 2;
/** How long to wait for all copies to connect. A server with a short backlog accepts some only after serving others. */
const GATHER_MS = 500;
/** The kernel opens a connection before the server accepts it, so the server gets this long to catch up. */
const ACCEPT_MS = 10;

export class ProbeSession {
  readonly plan: ProbePlan;
  readonly settings: ProbeSettings;
  readonly requests: Requests;
  readonly redactor: Redactor;
  readonly probes: ProbeReport[] = [];
  /** The exchanges of the probe under way. */
  readonly exchanges: ExchangeReport[] = [];
  #writesLeft: number;

  constructor(plan: ProbePlan, settings: ProbeSettings, redactor: Redactor) {
    this.plan = plan;
    this.settings = settings;
    this.requests = new Requests(settings);
    this.redactor = redactor;
    this.#writesLeft = plan.maxWrites;
  }

  /** Runs a probe, unless `skip` gives a reason not to, and keeps its report. */
  async probe(name: ProbeName, run: () => Promise<ProbeResult>, skip?: string | false): Promise<ProbeReport> {
    const result = skip ? skipped(skip) : await run().catch(inconclusive);
    const report = {
      name,
      ...result,
      detail: this.redactor.text(result.detail),
      exchanges: this.exchanges.splice(0),
    };
    this.probes.push(report);
    return report;
  }

  /** Waits out a brief rate limit, which would otherwise pass for a defence against duplicates. */
  async send(label: string, request: WireRequest): Promise<ProbeAnswer> {
    const isWrite = request.method !== 'GET';
    for (let retries = 0; ; retries++) {
      if (isWrite) this.#spend(1);
      const sending = open(request, this.settings.timeoutMs);
      sending.outgoing.end(request.body);
      const reply = await sending.reply;
      if (isWrite) this.#keep(label, request, reply);
      if ('error' in reply) throw new NoAnswerError(`There was no answer to ${label}: ${reply.error}.`);
      if (reply.status !== 429) return reply;
      const ms = pauseAsked(reply) ?? 1000;
      if (retries === RATE_LIMIT_RETRIES || ms > MAX_PAUSE_MS)
        throw new InconclusiveError(`A rate limit refused ${label}.`);
      await sleep(ms);
    }
  }

  /** Sends all but the last byte of each copy, then the last bytes together, so that the copies really do race. */
  async sendTogether(request: WireRequest): Promise<ProbeAnswer[]> {
    const { burst, timeoutMs } = this.settings;
    const { body } = request;
    this.#spend(burst);
    const copies = Array.from({ length: burst }, () => open(request, timeoutMs));
    const ready = copies.map(
      ({ outgoing }) =>
        new Promise((resolve) => {
          if (body.length > 0) outgoing.write(body.subarray(0, -1), resolve);
          else outgoing.once('socket', (socket) => socket.once('connect', resolve));
        }),
    );
    await within(systemClock, GATHER_MS, Promise.all(ready));
    await sleep(ACCEPT_MS);
    for (const { outgoing } of copies) outgoing.end(body.subarray(-1));
    const replies = await Promise.all(copies.map(({ reply }) => reply));
    for (const [at, reply] of replies.entries()) this.#keep(`copy ${at + 1} of ${burst}`, request, reply);
    return replies.filter((reply) => 'status' in reply);
  }

  /** Sends the whole request and hangs up after `afterMs`, as a client that times out does. */
  async sendAndLeave(request: WireRequest, afterMs: number): Promise<void> {
    this.#spend(1);
    const { outgoing, reply } = open(request, this.settings.timeoutMs);
    await Promise.race([reply, new Promise<void>((sent) => outgoing.end(request.body, sent))]);
    await sleep(afterMs);
    outgoing.destroy();
    this.#keep('the first request', request, { error: 'the audit hung up without reading it' });
  }

  /** The status, and the start of the body, which usually says what is wrong. */
  summarize({ status, body }: ProbeAnswer): string {
    const excerpt = this.redactor.text(body).replace(/\s+/g, ' ').trim().slice(0, 160);
    return excerpt ? `${status} (${excerpt})` : String(status);
  }

  #spend(writes: number): void {
    this.#writesLeft -= writes;
    if (this.#writesLeft < 0) throw new InconclusiveError("The plan's limit of writes was reached.");
  }

  #keep(label: string, request: WireRequest, reply: SendResult): void {
    this.exchanges.push(this.redactor.exchange(label, request, reply));
  }
}

export function pauseAsked({ headers }: ProbeAnswer): number | undefined {
  return retryAfterMs(headers['retry-after'], Date.now(), headers.date);
}
