import { mkdtempSync } from 'node:fs';
import { Body, Controller, Post } from '@nestjs/common';
import { MessagePattern } from '@nestjs/microservices';
import { Test } from '@nestjs/testing';
import { createLedger } from 'retrysafe';
import { CurrentTransaction, IdempotencyModule, Idempotent } from 'retrysafe/nestjs';
import { sqliteStore } from 'retrysafe/sqlite';
import request from 'supertest';

interface Database {
  prepare(sql: string): { run(...values: unknown[]): unknown; all(): unknown[] };
}

@Controller('orders')
class OrdersController {
  @Post()
  @Idempotent({ transaction: true })
  place(@Body() { item }: { item: string }, @CurrentTransaction() tx: Database) {
    tx.prepare('CREATE TABLE IF NOT EXISTS orders (item text)').run();
    tx.prepare('INSERT INTO orders VALUES (?)').run(item);
    return { item };
  }
}

@Controller()
class PaymentsController {
  @Idempotent({ requireKey: true })
  @MessagePattern('pay')
  pay() {}
}

test('a retried request places one order', async () => {
  const ledger = createLedger({ store: sqliteStore(`${mkdtempSync('run-')}/new.db`) });
  const imports = [IdempotencyModule.forRoot({ ledger, scope: 'shop' })];
  const module = await Test.createTestingModule({ imports, controllers: [OrdersController] }).compile();
  const app = await module.createNestApplication().listen(0, '127.0.0.1');
  const place = () => request(app).post('/orders').set('Idempotency-Key', 'k').send({ item: 'tea' });

  await place().expect(201, { item: 'tea' });
  await place().expect(201, { item: 'tea' }).expect('Idempotent-Replayed', 'true');
  const orders = await ledger.transaction({ kind: 'count', key: 'k' }, (tx) =>
    tx.prepare('SELECT * FROM orders').all(),
  );
  expect(orders.value).toEqual([{ item: 'tea' }]);
  await module.close();
  app.close();
  await ledger.close();
});

test('a microservice with the decorator on a message handler does not start', async () => {
  const module = await Test.createTestingModule({ controllers: [PaymentsController] }).compile();
  const service = module.createNestMicroservice({ options: { host: '127.0.0.1', port: 0 } });
  await expect(service.listen()).rejects.toThrow(/PaymentsController\.pay.*createInbox/);
  await service.close().catch(() => {});
});
