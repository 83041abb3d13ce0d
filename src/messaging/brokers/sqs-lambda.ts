/** An AWS Lambda function that SQS triggers. */
import { invalid, messageOf } from '../../base/errors.js';
import { flag, readOptions } from '../../base/options.js';
import { expectClient } from '../../sql/drivers.js';
import { functionOf, type Handler } from '../inbox/handler.js';
import type { Inbox } from '../inbox/inbox.js';
import type { Delivery } from '../inbox/message.js';
import { sqsDeliveryOf } from './sqs.js';

interface SqsRecord {
  messageId: string;
  body: string;
  eventSourceARN: string;
  attributes: { ApproximateReceiveCount: string; MessageGroupId?: string };
  messageAttributes?: Record<string, { stringValue?: string }>;
}

export interface SqsLambdaOptions {
  /**
   * Says that the trigger has `ReportBatchItemFailures`. Without that, Lambda ignores the list of failures and deletes
   * the whole batch, so by default a batch with a failure is thrown, and all of it comes again.
   */
  reportBatchItemFailures?: boolean;
}

export type SqsLambda = (event: {
  Records: SqsRecord[];
}) => Promise<{ batchItemFailures: { itemIdentifier: string }[] }>;

/** One try at each message of the batch. In a FIFO group, the messages behind a failure are not tried, and fail too. */
export function sqsLambda<Client, Payload>(
  inbox: Inbox<Client, unknown>,
  handler: Handler<Client, Payload>,
  options: SqsLambdaOptions = {},
): SqsLambda {
  expectClient('sqsLambda', 'what createInbox gives', inbox, 'handleBatch');
  functionOf(handler);
  const { reportBatchItemFailures } = readOptions('sqsLambda', options, { reportBatchItemFailures: flag });
  return async (event) => {
    const records = event?.Records;
    if (!Array.isArray(records) || !records.every((record) => typeof record?.messageId === 'string'))
      throw invalid('sqsLambda was called with an event that is not from SQS.');
    const outcomes = await inbox.handleBatch(records.map(deliveryOf) as Delivery<Payload>[], handler);
    // The batch's answer must not depend on these. They stay requested, and the next call tries again.
    await inbox.runReplays(handler).catch(() => {});
    const batchItemFailures = records
      .filter((_, at) => outcomes[at]?.type === 'failed' || outcomes[at]?.type === 'deferred')
      .map(({ messageId }) => ({ itemIdentifier: messageId }));
    const cause = outcomes.find((outcome) => outcome.type === 'failed')?.error;
    if (reportBatchItemFailures || batchItemFailures.length === 0) return { batchItemFailures };
    throw new Error(
      `${batchItemFailures.length} of ${records.length} messages were not handled: ${messageOf(cause)}`,
      { cause },
    );
  };
}

function deliveryOf({ messageId, body, eventSourceARN, attributes, messageAttributes }: SqsRecord): Delivery {
  const named = Object.entries(messageAttributes ?? {}).map(([name, { stringValue }]) => [
    name,
    { StringValue: stringValue },
  ]);
  const message = {
    MessageId: messageId,
    Body: body,
    Attributes: attributes,
    MessageAttributes: Object.fromEntries(named),
  };
  // The event does not say when the queue dead-letters a message.
  return sqsDeliveryOf(
    message,
    eventSourceARN.slice(eventSourceARN.lastIndexOf(':') + 1),
    Number.POSITIVE_INFINITY,
  );
}
