// A shop that closes its listening socket as soon as it gets SIGTERM, and then finishes its requests.
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import pg from 'pg';

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });

async function handle(request, response) {
  if (request.method === 'POST') {
    await pool.query('INSERT INTO orders (reference) VALUES ($1)', [await text(request)]);
    response.statusCode = 201;
  }
  response.end();
}

const server = createServer((request, response) => void handle(request, response)).listen(
  Number(process.argv[2]),
  '127.0.0.1',
);
process.on('SIGTERM', () => server.close(() => void pool.end()));
