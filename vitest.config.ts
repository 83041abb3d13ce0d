import { defineConfig } from 'vitest/config';

/** Those that kill processes, fail servers over, or need a broker, a proxy, an ORM, a browser or every framework. */
const SLOW = [
  'test/**/*{crashes,kills,contention}.test.ts',
  'test/{console,deploy,failover,limits,orms}/*.test.ts',
  'test/messaging/{bullmq,kafka,nats,orms,rabbitmq,rocketmq,sessions,sqs}.test.ts',
  'test/{chains/payouts-example,flows/example,frameworks/protocol,gateway/receipts,stores/postgres-js,webhooks/gateway-queue}.test.ts',
];

export default defineConfig({
  test: {
    projects: [
      { extends: true, test: { name: 'quick', include: ['{src,test}/**/*.test.ts'], exclude: SLOW } },
      { extends: true, test: { name: 'slow', include: SLOW } },
    ],
    exclude: ['**/node_modules/**'],
    // Tests wait for events, never for a set time, so these only bound a hang.
    testTimeout: 60_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 20_000, interval: 20 } },
    maxWorkers: 2,
    // The released code is loaded as it was built.
    server: { deps: { external: [/\/\.cache\/released-/] } },
  },
});
