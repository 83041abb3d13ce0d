// A consumer that dies on each message whose id ends in "!": crasher.ts HOW DATABASE OPTIONS
import { openLedger } from '../../src/index.js';
import { createInbox, inBulk } from '../../src/messaging/inbox/index.js';
import { connect } from '../support/connect.js';
import { connectBroker } from './brokers.js';

const [how, databaseUrl, json] = process.argv.slice(2);
const { attempts, url, topic, source } = JSON.parse(json);
const db = connect(databaseUrl);
const ledger = await openLedger({ store: db.store() });
setTimeout(() => process.exit(2), 120_000).unref();

const dieOn = (id) => id.endsWith('!') && process.kill(process.pid, 'SIGKILL');
const decode = how === 'decode' ? (body) => dieOn(JSON.parse(body).id) : undefined;
const inbox = createInbox({ ledger, consumer: 'balance', attempts, decode, onEvent() {} });
async function credit(tx, { id }) {
  await db.adapt(tx).run('INSERT INTO credits (name) VALUES (?)', [id]);
  dieOn(id);
}

const ids = Array.from({ length: 100 }, (_, at) => `a${at + 1}${at === 49 ? '!' : ''}`);
const messages = ids.map((id) => ({ id, key: 'a', body: Buffer.from(JSON.stringify({ id })) }));
async function consume(handler) {
  let answers;
  const open = async (sink) => {
    answers = messages.map((each) => sink.deliver(each));
    return { close: async () => {} };
  };
  await inbox.consume({ open }, handler);
  await Promise.all(answers);
}

const WAYS = {
  consume: () => consume(credit),
  decode: () => consume(credit),
  inBulk: () => consume(inBulk((tx, all) => Promise.all(all.map((each) => credit(tx, each))))),
  handleBatch: () => inbox.handleBatch(messages, credit),
  'handle, all at once': () => Promise.all(messages.map((each) => inbox.handle(each, credit))),
  async handle() {
    for (const each of messages) await inbox.handle(each, credit);
  },
  runReplays: () => inbox.runReplays(credit),
  async broker() {
    await (await connectBroker(url, topic)).consume(inbox, credit, source);
    await new Promise(() => {});
  },
};
await WAYS[how]();
process.exit(0);
