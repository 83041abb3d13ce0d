import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { messageOf } from '../base/errors.js';
import { listenOn } from '../base/listen.js';
import { createConsole } from '../console/index.js';
import type { Ledger } from '../ledger/front.js';
import { createMetrics } from '../signals/metrics.js';

export interface AdminOptions {
  ledger: Ledger;
  host: string;
  port: number;
  token?: string;
  /** Whether the gateway is listening, and is not on its way down. */
  isServing(): boolean;
}

export interface Admin {
  /** To the console, with its token. */
  link: string;
  close(): void;
}

/** The console, the metrics, health and readiness, on a port that clients do not reach. */
export async function startAdmin(options: AdminOptions): Promise<Admin> {
  const { ledger, token } = options;
  const page = createConsole({ ledger, token });
  const metrics = createMetrics({ ledger });
  const probes: Record<string, () => Promise<string>> = {
    '/metrics': () => metrics.registry.metrics(),
    // A restart does not mend a store, so health does not ask it.
    '/healthz': async () => 'ok\n',
    async '/readyz'() {
      if (!options.isServing()) throw new Error('The gateway is stopping.');
      await ledger.ping();
      return 'ok\n';
    },
  };

  const server = createServer((request: IncomingMessage, response: ServerResponse) => {
    const path = request.url?.split('?', 1)[0] ?? '';
    if (path === '/') return page.handler(request, response);
    const reply = (status: number, text: string): void =>
      void response
        .writeHead(status, {
          'Content-Type': metrics.registry.contentType,
          'X-Content-Type-Options': 'nosniff',
        })
        .end(text);
    if (!Object.hasOwn(probes, path)) return reply(404, 'Not found.\n');
    probes[path]?.().then(
      (text) => reply(200, text),
      (error: unknown) => reply(503, `${messageOf(error)}\n`),
    );
  });
  const url = await listenOn(server, options.host, options.port);
  return {
    link: page.link(`${url}/`),
    close() {
      for (const part of [page, metrics, server]) part.close();
      server.closeAllConnections();
    },
  };
}
