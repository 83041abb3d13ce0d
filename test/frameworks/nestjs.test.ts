import 'reflect-metadata';
import {
  Body,
  ForbiddenException,
  Get,
  HttpException,
  Post,
  Redirect,
  Res,
  SetMetadata,
  UseInterceptors,
} from '@nestjs/common';
import { map } from 'rxjs';
import { describe, expect, test } from 'vitest';
import {
  CurrentOperation,
  CurrentTransaction,
  IdempotencyInterceptor,
  IdempotencyModule,
  Idempotent,
} from '../../src/frameworks/nestjs/index.js';
import { listen } from '../support/api.js';
import { testOptions } from '../support/apps.js';
import { send } from '../support/client.js';
import { connectForTest } from '../support/databases.js';
import { scratch } from '../support/scratch.js';
import { controller, createNest } from './apps/nestjs.js';

describe.for(['express', 'fastify'])('on %s', (platform) => {
  async function start(handlers, own = {}, prepare?) {
    const { options } = await testOptions(own);
    const imports = [IdempotencyModule.forRootAsync({ useFactory: async () => options })];
    return listen(await createNest(platform, { imports, controllers: [controller(handlers)] }, prepare));
  }

  test('a redirect is replayed to where the handler sent it', async () => {
    const url = await start({
      pay: { with: [Post('orders'), Redirect()], run: () => ({ url: '/pay/1', statusCode: 303 }) },
    });
    for (const replayed of [false, true]) {
      expect(await send(url, { key: 'k' })).toMatchObject({
        status: 303,
        replayed,
        headers: { location: '/pay/1' },
      });
    }
  });

  test('a returned value is replayed as the other interceptors left it, behind the guards', async () => {
    let count = 0;
    const run = (reply) => (reply.header('Location', '/orders/1'), { count: ++count });
    const url = await start(
      { order: { with: [Post('orders')], parameters: [Res({ passthrough: true })], run } },
      {},
      (app) => {
        app.useGlobalInterceptors({
          intercept: (_context, next) => next.handle().pipe(map((data) => ({ data }))),
        });
        app.useGlobalGuards({ canActivate: (context) => !context.getArgs()[0].headers['x-banned'] });
      },
    );
    for (const replayed of [false, true]) {
      const expected = {
        status: 201,
        text: '{"data":{"count":1}}',
        replayed,
        headers: { location: '/orders/1' },
      };
      expect(await send(url, { key: 'k' })).toMatchObject(expected);
    }
    expect((await send(url, { key: 'k', headers: { 'x-banned': '1' } })).status).toBe(403);
  });

  test('decorators give a route its key, its transaction and its operation, or exempt it', async () => {
    const db = connectForTest(scratch('app.db'));
    await db.sql.run('CREATE TABLE payments (ref text)');
    let searches = 0;
    const handlers = {
      search: { with: [Post('search'), Idempotent(false)], run: () => ++searches },
      pay: {
        with: [Post('orders'), Idempotent({ kind: 'payment', key: { field: 'ref' }, transaction: true })],
        parameters: [Body(), CurrentTransaction(), CurrentOperation()],
        run({ ref }, tx, op) {
          tx.prepare('INSERT INTO payments VALUES (?)').run(op.key);
          if (ref === 'forbidden') throw new ForbiddenException();
          if (ref !== 'declined') return { ref };
          op.keepWrites();
          throw new HttpException('declined', 402);
        },
      },
    };
    const url = await start(handlers, { ledger: await db.open() });
    for (let tries = 0; tries < 2; tries++) {
      await send(url, { key: 'k', path: '/search' });
      for (const [ref, status] of Object.entries({ paid: 201, forbidden: 403, declined: 402 }))
        expect((await send(url, { body: JSON.stringify({ ref }) })).status).toBe(status);
    }
    expect(await db.sql.rows('SELECT ref FROM payments')).toEqual([{ ref: 'paid' }, { ref: 'declined' }]);
    expect(searches).toBe(2);
  });

  test("a mistake in a handler's options stops the start", async () => {
    const handlers = { pay: { with: [Post(), Idempotent({ key: { field: 'ref' } })], run() {} } };
    await expect(start(handlers)).rejects.toThrow('Api.pay needs a "kind"');
  });
});

describe('where the decorator would protect nothing, the start is refused', () => {
  const protect = (options = { requireKey: true }) => Idempotent(options);
  const withHandler = (...decorators) => controller({ pay: { with: decorators, run() {} } });
  const onClass = (type) => (protect()(type), type);
  const asMessage = SetMetadata('microservices:pattern', ['pay']);

  async function start(metadata, hasModule = true) {
    const { options } = await testOptions();
    return createNest('express', {
      imports: hasModule ? [IdempotencyModule.forRoot(options)] : [],
      ...metadata,
    });
  }

  test.for([
    ['a message', () => ({ controllers: [withHandler(asMessage, protect())] }), 'createInbox'],
    [
      'a message in a decorated controller',
      () => ({ controllers: [onClass(withHandler(asMessage))] }),
      'createInbox',
    ],
    ['a method that is no route', () => ({ controllers: [withHandler(protect())] }), 'ledger.run'],
    ['a provider, such as a resolver', () => ({ providers: [withHandler(protect())] }), 'ledger.run'],
    ['a GET', () => ({ controllers: [withHandler(Get(), protect())] }), "{ method: 'GET' }"],
  ])('%s', async ([, metadata, pointer]) => {
    const starting = start(metadata());
    await expect(starting).rejects.toThrow('cannot protect Api.pay');
    await expect(starting).rejects.toThrow(pointer);
  });

  test('a route with no interceptor', async () => {
    await expect(start({ controllers: [withHandler(Post(), protect())] }, false)).rejects.toThrow('forRoot');
  });

  test('but not where it protects, or exempts', async () => {
    const interceptor = UseInterceptors(new IdempotencyInterceptor((await testOptions()).options));
    await expect(
      start({ controllers: [withHandler(Post(), protect(), interceptor)] }, false),
    ).resolves.toBeDefined();
    const controllers = [
      onClass(withHandler(Get())),
      onClass(withHandler()),
      onClass(withHandler(asMessage, Idempotent(false))),
      withHandler(Get(), protect({ method: 'GET' })),
    ];
    await expect(start({ controllers })).resolves.toBeDefined();
  });
});
