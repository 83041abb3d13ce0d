// An API that parses each order and answers with it. Arguments: the framework, and "bare" or "protected".
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { json } from 'node:stream/consumers';
import { openLedger } from '../../dist/index.js';
import { memoryStore } from '../../dist/stores/memory/index.js';
import { listen } from './listen.js';

const [framework = '', side] = process.argv.slice(2);
const isProtected = side === 'protected';
const limit = 2 ** 21;
// In memory, so that the row shows the adapter and not a database. The short window bounds that memory.
const ledger = await openLedger({ store: memoryStore(), window: '1s', sweepEvery: '1s' });
const options = { ledger, scope: 'shop' };

const APPS: Record<string, () => Promise<Server>> = {
  async Express() {
    const { default: express } = await import('express');
    const { idempotency } = await import('../../dist/frameworks/express/index.js');
    const app = express().use(express.json({ limit }));
    if (isProtected) app.use(idempotency(options));
    return createServer(
      app.post('/orders', (request, response) => void response.status(201).json(request.body)),
    );
  },
  async Fastify() {
    const app = (await import('fastify')).fastify({ bodyLimit: limit });
    const { idempotency } = await import('../../dist/frameworks/fastify/index.js');
    if (isProtected) await app.register(idempotency(options));
    await app.post('/orders', (request, reply) => reply.code(201).send(request.body)).ready();
    return app.server;
  },
  async Hono() {
    const app = new (await import('hono')).Hono();
    const { idempotency } = await import('../../dist/frameworks/hono/index.js');
    if (isProtected) app.use(idempotency(options));
    app.post('/orders', async (context) => context.json(await context.req.json(), 201));
    return (await import('@hono/node-server')).createAdaptorServer({ fetch: app.fetch }) as Server;
  },
  async Koa() {
    const app = new (await import('koa')).default();
    const { idempotency } = await import('../../dist/frameworks/koa/index.js');
    app.use((await import('@koa/bodyparser')).bodyParser({ jsonLimit: limit }));
    if (isProtected) app.use(idempotency(options));
    const handle = app
      .use((context) => Object.assign(context, { status: 201, body: context.request.body }))
      .callback();
    return createServer((request, response) => void handle(request, response));
  },
  async NestJS() {
    const { Body, Controller, Module, Post } = await import('@nestjs/common');
    const { NestFactory } = await import('@nestjs/core');
    const { IdempotencyModule } = await import('../../dist/frameworks/nestjs/index.js');
    class Orders {
      place(order: unknown): unknown {
        return order;
      }
    }
    const { prototype } = Orders;
    Body()(prototype, 'place', 0);
    Post()(prototype, 'place', Object.getOwnPropertyDescriptor(prototype, 'place') as PropertyDescriptor);
    Controller('orders')(Orders);
    class App {}
    Module({ controllers: [Orders], imports: isProtected ? [IdempotencyModule.forRoot(options)] : [] })(App);
    const app = await NestFactory.create(App, { logger: false, bodyParser: false });
    await app.use((await import('express')).json({ limit })).init();
    return app.getHttpServer();
  },
  async 'node:http'() {
    const { idempotency } = await import('../../dist/frameworks/node/index.js');
    const bare = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
      const body = JSON.stringify(await json(request));
      response.writeHead(201, { 'Content-Type': 'application/json' }).end(body);
    };
    const handle = isProtected ? idempotency(options, bare) : bare;
    return createServer((request, response) => void handle(request, response));
  },
  async 'Fetch handler'() {
    const { idempotency } = await import('../../dist/frameworks/web/index.js');
    const bare = async (request: Request): Promise<Response> =>
      Response.json(await request.json(), { status: 201 });
    const handle = isProtected ? idempotency(options, bare) : bare;
    // With Node's own Request and Response, as most hosts have them. This server's stand-ins have Hono's row.
    return (await import('@hono/node-server')).createAdaptorServer({
      fetch: ({ url, method, headers }, { incoming }) =>
        handle(new Request(url, { method, headers, body: incoming, duplex: 'half' })),
      overrideGlobalObjects: false,
    }) as Server;
  },
};

listen(await (APPS[framework] as () => Promise<Server>)());
