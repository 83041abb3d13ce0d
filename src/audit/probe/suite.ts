/** The order of one endpoint's probes. Each stops as soon as the verdict is clear, to keep real writes few. */
import { messageOf } from '../../base/errors.js';
import { KEY_HEADER } from '../../http/messages.js';
import type { ProbeName, ProbeReport, ProbeResult } from '../report/report.js';
import { type Changes, describeChanges, isInsert, quantities, where } from './changes.js';
import { failed, Obstacle, passed, skipped, warning } from './faults.js';
import { changedBody, newKeySameBody, newTimestamp, secondUser } from './identity.js';
import { type Lab, NoEffect, type Trial } from './lab.js';
import { burst, lostResponse, race } from './races.js';
import { lateRepeat, lockDoubt, repeat } from './repeats.js';

export class Suite {
  /** Set if what stops a repeat could be a lock. */
  doubt: string | undefined;
  readonly #lab: Lab;
  readonly #reports: ProbeReport[] = [];
  #first!: Trial;
  /** What each new write adds to one resource. Empty if the write only sets a state. */
  #adds: Changes = new Map();

  constructor(lab: Lab) {
    this.#lab = lab;
  }

  async run(): Promise<ProbeReport[]> {
    const lab = this.#lab;
    const repeated = await this.#probe('repeat', () => this.#repeat());
    if (lab.plan.twiceOnly || repeated.result === 'inconclusive') return this.#reports;
    if (repeated.fault === 'key-ignored') await this.#tellLockFromNothing(repeated);
    if (isDuplicate(repeated)) return this.#reports;

    const first = this.#first;
    const replays = (repeated.exchanges.at(-1)?.response?.status ?? 0) < 400;
    const late = await this.#probe('late repeat', () => lateRepeat(lab, first, replays));
    if (isDuplicate(late)) return this.#reports;
    const identity = lab.key
      ? await this.#probe('new key, same body', () => newKeySameBody(lab, first))
      : await this.#probe('new timestamp', () => newTimestamp(lab, first));
    if (isDuplicate(identity)) return this.#reports;
    const intent = await this.#probe('new intent', () => this.#newIntent());
    if (intent.result === 'inconclusive') return this.#reports;

    const adds = this.#adds.size > 0;
    this.doubt = lockDoubt(late, first, adds);
    const countable = lab.resources.renewable && lab.level !== 'numbers';
    const unit = adds || !countable ? this.#adds : quantities(first.changes);
    const setsState =
      unit.size === 0 && 'The write sets a state, and there is no new resource with a quantity to race on.';
    const raced = await this.#probe('concurrent burst', () => burst(lab, unit), setsState);

    const moot = isDuplicate(raced) && 'The retry would race, and races already fail.';
    await this.#probe('lost response', () => lostResponse(lab, unit, first, replays), setsState || moot);
    const noKey = !lab.key && 'There is no key.';
    await this.#probe(
      'changed body',
      () => changedBody(lab, unit),
      noKey || (!adds && 'The write only sets a state.'),
    );
    const alone = !lab.session.settings.users.second && 'No second user was given. Add --second-user.';
    await this.#probe(
      'second user',
      async () => secondUser(lab, adds ? await lab.firstWrite() : first, adds),
      noKey || alone,
    );
    // A page that filled up on the way would have hidden duplicates.
    if (adds)
      await this.#probe('last control', async () => tookEffect(await lab.firstWrite(first.write.values)));
    return this.#reports;
  }

  async #probe(
    name: ProbeName,
    probe: () => Promise<ProbeResult>,
    skip: string | false = false,
  ): Promise<ProbeReport> {
    const { exchanges, redactor } = this.#lab.session;
    const result = skip ? skipped(skip) : await probe().catch(inconclusive);
    const report = { name, ...result, detail: redactor.text(result.detail), exchanges: exchanges.splice(0) };
    this.#reports.push(report);
    return report;
  }

  async #repeat(): Promise<ProbeResult> {
    const lab = this.#lab;
    const once = async (): Promise<ProbeResult> => repeat(lab, (this.#first = await lab.firstWrite()));
    const result = await once();
    if (lab.key || lab.plan.twiceOnly || !isDuplicate(result)) return result;
    // A gateway in front of the API may honour a key that the document knows nothing of.
    lab.key = { in: 'header', name: KEY_HEADER, required: false };
    const keyed = await once().catch(inconclusive);
    if (keyed.result === 'passed') {
      return warning(
        `A repeat is applied again unless it has ${KEY_HEADER}, which works but is not declared.`,
      );
    }
    lab.key = undefined;
    return result;
  }

  /** A lock stops copies that overlap, and lets a later one through. */
  async #tellLockFromNothing(repeated: ProbeReport): Promise<void> {
    const lab = this.#lab;
    await this.#probe('concurrent burst', async () => {
      const { effects, answers } = await race(lab, quantities(this.#first.changes));
      const detail = `${lab.session.settings.burst} copies sent together had ${effects} effect${effects === 1 ? '' : 's'}.`;
      const refused = answers.some(({ status }) => status === 409 || status === 423);
      if (effects === 1 || refused) repeated.fault = 'lock-without-record';
      return effects > 1 ? failed(repeated.fault ?? 'key-ignored', detail) : passed(detail);
    });
  }

  /** Finds out whether a second intent adds to the first, as an order does, or replaces it, as an address does. */
  async #newIntent(): Promise<ProbeResult> {
    const lab = this.#lab;
    const first = this.#first;
    const level = lab.level;
    // A collection that takes no second item is more likely a page that is full.
    const inserted = lab.plan.endpoint.method === 'POST' && isInsert(first.changes);
    const second = await lab.firstWrite(first.write.values).catch((error: unknown) => {
      if (error instanceof NoEffect && !inserted) return undefined;
      throw error;
    });
    this.#adds = where(quantities(second?.changes ?? new Map()), ({ kind, by }, place) => {
      const before = first.changes.get(place)?.by;
      if (kind === 'list') return before !== undefined;
      return before !== undefined && lab.level !== 'numbers' && Math.abs(by / before - 1) < 1e-6;
    });
    if (second && this.#adds.size > 0) return tookEffect(second);
    if (second && (inserted || (lab.key && lab.level === 'example' && quantities(second.changes).size > 0))) {
      throw new Obstacle(
        `Two writes changed the state in different ways, so effects cannot be counted: ${describeChanges(second.changes)}.`,
      );
    }
    lab.level = level;
    return passed('A new intent added nothing to the first, so the write sets a state.');
  }
}

function tookEffect({ changes }: Trial): ProbeResult {
  return passed(`A new intent was applied and seen: ${describeChanges(changes)}.`);
}

function isDuplicate({ fault }: ProbeResult): boolean {
  return fault !== undefined && fault !== 'duplicate-500';
}

function inconclusive(error: unknown): ProbeResult {
  // Node refuses a header that HTTP cannot carry, and the document may have declared one.
  const unsendable = /^ERR_INVALID_(?:CHAR|HTTP_TOKEN)$/.test(String((error as { code?: string }).code));
  if (error instanceof Obstacle || unsendable) return { result: 'inconclusive', detail: messageOf(error) };
  throw error;
}
