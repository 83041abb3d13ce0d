// An API whose whole work is to commit a receipt in the Postgres database that its argument names.
import { createServer } from 'node:http';
import pg from 'pg';
import { listen } from './listen.js';

const pool = new pg.Pool({ connectionString: process.argv[2] }).on('error', () => {});
const INSERT = 'INSERT INTO retrysafe_receipts (attempt_id, applied) VALUES ($1, true)';

listen(
  createServer((request, response) => {
    pool.query(INSERT, [request.resume().headers['retrysafe-attempt-id']]).then(
      () => response.writeHead(201).end(),
      () => response.writeHead(500).end(),
    );
  }),
);
