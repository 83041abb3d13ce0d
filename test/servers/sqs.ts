import { hash, randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

const MAX_BYTES = 1024 * 1024;
const LOOK_EVERY_MS = 50;
const ATTRIBUTE_NAME = /^(?!aws\.|amazon\.|\.)(?!.*\.\.)[\w.-]{1,256}(?<!\.)$/i;
const FIFO_ID = /^[!-~]{1,128}$/;
const BODY = /^[\t\n\r\u0020-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]+$/u;

function check(condition, code, message = code) {
  if (!condition) throw Object.assign(new Error(message), { code });
}

const sizeOf = ({ MessageBody = '', MessageAttributes = {} }) =>
  Object.entries(MessageAttributes).reduce(
    (sum, [name, { DataType, StringValue }]) => sum + Buffer.byteLength(name + DataType + StringValue),
    Buffer.byteLength(MessageBody),
  );

/**
 * Not SQS, but a stand-in for its JSON protocol, for the real SDK. It has the limits of SQS's API reference, visibility,
 * long polls, redrive, and for a `.fifo` queue groups and deduplication. It checks no signature.
 */
export async function startSqsStandIn() {
  const queues = new Map();
  const changes = new EventEmitter().setMaxListeners(0);
  const calls = [];

  function queueAt(url) {
    const queue = queues.get(url.split('/').at(-1));
    check(queue, 'QueueDoesNotExist', 'The specified queue does not exist.');
    return queue;
  }

  function send(queue, entry) {
    const {
      MessageBody: body,
      MessageAttributes = {},
      MessageGroupId: group,
      MessageDeduplicationId: once,
    } = entry;
    check(BODY.test(body), 'InvalidMessageContents');
    check(Object.keys(MessageAttributes).length <= 10, 'InvalidParameterValue', 'Too many attributes');
    for (const [name, { StringValue }] of Object.entries(MessageAttributes))
      check(ATTRIBUTE_NAME.test(name) && StringValue, 'InvalidParameterValue', `Attribute ${name}`);
    check(
      queue.isFifo ? [group, once].every((id) => FIFO_ID.test(id ?? '')) : !once,
      'InvalidParameterValue',
    );
    check(sizeOf(entry) <= queue.maxBytes, 'InvalidParameterValue', 'Message too long');
    const message = { id: randomUUID(), body, MessageAttributes, group, receives: 0, hiddenUntil: 0 };
    if (!queue.seen.has(once)) queue.messages.add(message);
    if (once) queue.seen.add(once);
    return { MessageId: message.id, MD5OfMessageBody: hash('md5', body) };
  }

  function visible(queue, count) {
    const now = Date.now();
    const busy = new Set(
      [...queue.messages].filter((each) => each.hiddenUntil > now).map(({ group }) => group),
    );
    const found = [];
    for (const message of queue.messages) {
      if (found.length === count) break;
      if (message.hiddenUntil > now || (queue.isFifo && busy.has(message.group))) continue;
      if (message.receives >= queue.maxReceives) queue.dead.push(queue.messages.delete(message) && message);
      else found.push(message);
    }
    return found;
  }

  function hide(message, seconds) {
    check(Number.isInteger(seconds) && seconds >= 0 && seconds <= 43_200, 'InvalidParameterValue');
    message.hiddenUntil = Date.now() + seconds * 1000;
  }

  const batch =
    (act) =>
    ({ QueueUrl, Entries }) => {
      const queue = queueAt(QueueUrl);
      check(Entries.length > 0, 'EmptyBatchRequest');
      check(Entries.length <= 10, 'TooManyEntriesInBatchRequest');
      check(new Set(Entries.map(({ Id }) => Id)).size === Entries.length, 'BatchEntryIdsNotDistinct');
      check(Entries.reduce((sum, entry) => sum + sizeOf(entry), 0) <= MAX_BYTES, 'BatchRequestTooLong');
      const reply = { Successful: [], Failed: [] };
      for (const entry of Entries) {
        try {
          reply.Successful.push({ Id: entry.Id, ...act(queue, entry) });
        } catch ({ code, message }) {
          reply.Failed.push({ Id: entry.Id, Code: code, Message: message, SenderFault: true });
        }
      }
      changes.emit('change');
      return reply;
    };
  const byReceipt = (queue, receipt) => [...queue.messages].find((each) => each.receipt === receipt);

  const ACTIONS = {
    CreateQueue({ QueueName, Attributes: { RedrivePolicy, MaximumMessageSize = MAX_BYTES } = {} }) {
      queues.set(QueueName, {
        RedrivePolicy,
        isFifo: QueueName.endsWith('.fifo'),
        maxBytes: Number(MaximumMessageSize),
        maxReceives: RedrivePolicy && Number(JSON.parse(RedrivePolicy).maxReceiveCount),
        messages: new Set(),
        seen: new Set(),
        dead: [],
      });
      return ACTIONS.GetQueueUrl({ QueueName });
    },
    GetQueueUrl: ({ QueueName }) =>
      queueAt(QueueName) && { QueueUrl: `${endpoint}/000000000000/${QueueName}` },
    GetQueueAttributes({ QueueUrl }) {
      const { RedrivePolicy, messages } = queueAt(QueueUrl);
      return { Attributes: { RedrivePolicy, ApproximateNumberOfMessages: String(messages.size) } };
    },
    SendMessage: (input) => send(queueAt(input.QueueUrl), input),
    SendMessageBatch: batch(send),
    // A receipt that is out of date succeeds, and deletes nothing.
    DeleteMessageBatch: batch(
      (queue, { ReceiptHandle }) => void queue.messages.delete(byReceipt(queue, ReceiptHandle)),
    ),
    ChangeMessageVisibilityBatch: batch((queue, { ReceiptHandle, VisibilityTimeout }) => {
      const message = byReceipt(queue, ReceiptHandle);
      check(message?.hiddenUntil > Date.now(), 'MessageNotInflight');
      hide(message, VisibilityTimeout);
    }),
    async ReceiveMessage(input, response) {
      const { MaxNumberOfMessages: count = 1, WaitTimeSeconds = 0, VisibilityTimeout = 30 } = input;
      check(count >= 1 && count <= 10 && WaitTimeSeconds <= 20, 'InvalidParameterValue');
      const queue = queueAt(input.QueueUrl);
      const until = Date.now() + WaitTimeSeconds * 1000;
      // A response is destroyed some turns after its client's end has been read.
      const hasLeft = () => response.destroyed || response.socket.readableEnded;
      while (!hasLeft() && Date.now() < until && visible(queue, count).length === 0)
        await once(changes, 'change');
      const wanted = input.MessageSystemAttributeNames ?? [];
      const Messages = (hasLeft() ? [] : visible(queue, count)).map((message) => {
        hide(message, VisibilityTimeout);
        const all = { ApproximateReceiveCount: String(++message.receives), MessageGroupId: message.group };
        return {
          MessageId: message.id,
          ReceiptHandle: (message.receipt = randomUUID()),
          Body: message.body,
          MD5OfBody: hash('md5', message.body),
          Attributes: Object.fromEntries(wanted.map((name) => [name, all[name]])),
          MessageAttributes: input.MessageAttributeNames?.includes('All')
            ? message.MessageAttributes
            : undefined,
        };
      });
      return Messages.length > 0 ? { Messages } : {};
    },
  };

  async function answer(request, response) {
    response.setHeader('content-type', 'application/x-amz-json-1.0');
    try {
      const action = request.headers['x-amz-target'].replace('AmazonSQS.', '');
      calls.push(action);
      response.end(JSON.stringify(await ACTIONS[action](await json(request), response)));
    } catch ({ code, message }) {
      response.writeHead(400).end(JSON.stringify({ __type: `com.amazonaws.sqs#${code}`, message }));
    }
  }
  const server = createServer((request, response) => void answer(request, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const endpoint = `http://127.0.0.1:${server.address().port}`;
  const ticker = setInterval(() => changes.emit('change'), LOOK_EVERY_MS);
  const env = {
    AWS_ENDPOINT_URL: endpoint,
    AWS_ACCESS_KEY_ID: 'test',
    AWS_SECRET_ACCESS_KEY: 'test',
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_CONFIG_FILE: '/dev/null',
    AWS_SHARED_CREDENTIALS_FILE: '/dev/null',
  };
  return {
    url: endpoint.replace('http', 'sqs'),
    relay: { to: 'sqs://us-east-1', env },
    queues,
    calls,
    async stop() {
      clearInterval(ticker);
      server.close().closeAllConnections();
    },
  };
}
