export { type BullProcessor, bullmqProcessor } from '../brokers/bullmq.js';
export { type KafkaConsumer, type KafkaSourceOptions, kafkaSource } from '../brokers/kafka.js';
export { type NatsConsumer, type NatsSourceOptions, natsSource } from '../brokers/nats.js';
export { type AmqpConnection, type RabbitSourceOptions, rabbitSource } from '../brokers/rabbitmq.js';
export { type RocketConsumer, type RocketSourceOptions, rocketSource } from '../brokers/rocketmq.js';
export { type SqsClient, type SqsSourceOptions, sqsSource } from '../brokers/sqs.js';
export { type SqsLambda, type SqsLambdaOptions, sqsLambda } from '../brokers/sqs-lambda.js';
export type { Consumer } from './consumer.js';
export {
  type Elsewhere,
  elsewhere,
  type Handler,
  type InBulk,
  inBulk,
  type TransactionalHandler,
} from './handler.js';
export { type ConsumeOptions, createInbox, type Inbox } from './inbox.js';
export type { Delivery, Message } from './message.js';
export type { InboxEvent, InboxOptions, InboxOutcome, OrmInboxOptions } from './options.js';
export { type ParkedMessage, type ParkedMessages, parkedMessages } from './parked.js';
export type { Sink, Source, Subscription } from './source.js';
