import { createServer, type Server } from 'node:http';
import type { DatabaseSyncInstance } from '@photostructure/sqlite';

export type Crash = 'before its commit' | 'after its commit';

/**
 * A small API in which every POST places an order. All that it does for the gateway is to write a receipt in the order's
 * commit. It drops its connection at the next of `crashes`, as a process that is killed would.
 */
export function ordersApi(database: DatabaseSyncInstance, crashes: Crash[]): Server {
  database.exec('PRAGMA busy_timeout = 5000; CREATE TABLE orders (id INTEGER PRIMARY KEY, request TEXT)');

  function place(body: string, attemptId: unknown): string | undefined {
    const crash = crashes.shift();
    database.exec('BEGIN IMMEDIATE');
    try {
      const order = database.prepare('INSERT INTO orders (request) VALUES (?) RETURNING *').get(body);
      const answer = `${JSON.stringify(order)}\n`;
      if (typeof attemptId === 'string') {
        database
          .prepare(
            'INSERT INTO retrysafe_receipts (attempt_id, applied, status, body) VALUES (?, true, 201, ?)',
          )
          .run(attemptId, answer);
      }
      database.exec(crash === 'before its commit' ? 'ROLLBACK' : 'COMMIT');
      return crash ? undefined : answer;
    } catch {
      // The gateway has voided this attempt, so its receipt was refused.
      database.exec('ROLLBACK');
      return undefined;
    }
  }

  return createServer((request, response) => {
    let body = '';
    request.setEncoding('utf8').on('data', (text: string) => {
      body += text;
    });
    request.on('end', () => {
      const isPlacing = request.method === 'POST';
      const answer = isPlacing
        ? place(body, request.headers['retrysafe-attempt-id'])
        : `${JSON.stringify(database.prepare('SELECT * FROM orders').all())}\n`;
      if (answer === undefined) response.destroy();
      else response.writeHead(isPlacing ? 201 : 200, { 'Content-Type': 'application/json' }).end(answer);
    });
  });
}
