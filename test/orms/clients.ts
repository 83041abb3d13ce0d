import { PrismaBetterSqlite3 } from '@prisma/adapter-better-sqlite3';
import { PrismaMariaDb } from '@prisma/adapter-mariadb';
import { PrismaPg } from '@prisma/adapter-pg';
import Database from 'better-sqlite3';
import { sql } from 'drizzle-orm';
import * as mysqlCore from 'drizzle-orm/mysql-core';
import { drizzle as drizzleMysql } from 'drizzle-orm/mysql2';
import { drizzle as drizzlePg } from 'drizzle-orm/node-postgres';
import * as pgCore from 'drizzle-orm/pg-core';
import knex from 'knex';
import {
  CamelCasePlugin,
  Kysely,
  MysqlDialect,
  ParseJSONResultsPlugin,
  PostgresDialect,
  SqliteDialect,
} from 'kysely';
import { DataSource, EntitySchema } from 'typeorm';
import { fromDrizzle, fromKnex, fromKysely, fromPrisma, fromTypeorm } from '../../src/sql/index.js';
import { isMariaDb } from '../servers/mysql.js';
import { generatePrismaClient } from './prisma-client.js';

const prismaClients = {};

/** Each ORM on one database: its root, its adapter, its way to open a transaction, and an insert through its own API. */
export const CLIENTS = {
  Drizzle(dialect, { pool }) {
    const [drizzle, table, text] =
      dialect === 'mysql'
        ? [drizzleMysql, mysqlCore.mysqlTable, mysqlCore.text]
        : [drizzlePg, pgCore.pgTable, pgCore.text];
    const [root, orders] = [drizzle(pool), table('orders', { no: text() })];
    return {
      root,
      adapt: (client) => fromDrizzle(client, sql),
      transaction: (work) => root.transaction(work),
      insert: (tx, no) => tx.insert(orders).values({ no }),
      end() {},
    };
  },

  Kysely(dialect, { pool, url }) {
    const dialects = {
      postgres: () => new PostgresDialect({ pool }),
      mysql: () => new MysqlDialect({ pool: pool.pool }),
      sqlite: () => new SqliteDialect({ database: new Database(url) }),
    };
    const root = new Kysely({
      dialect: dialects[dialect](),
      plugins: [new CamelCasePlugin(), new ParseJSONResultsPlugin()],
    });
    return {
      root,
      adapt: fromKysely,
      transaction: (work) => root.transaction().execute(work),
      insert: (tx, no) => tx.insertInto('orders').values({ no }).execute(),
      end: () => dialect === 'sqlite' && root.destroy(),
    };
  },

  Knex(dialect, { url }) {
    const client = { postgres: 'pg', mysql: 'mysql2', sqlite: 'better-sqlite3' }[dialect];
    const root = knex({
      client,
      connection: dialect === 'sqlite' ? { filename: url } : url,
      useNullAsDefault: true,
    });
    return {
      root,
      adapt: fromKnex,
      transaction: (work) => root.transaction(work),
      insert: (tx, no) => tx('orders').insert({ no }),
      end: () => root.destroy(),
    };
  },

  async TypeORM(dialect, { url }) {
    const orders = new EntitySchema({ name: 'orders', columns: { no: { type: String, primary: true } } });
    const place = dialect === 'sqlite' ? { type: 'better-sqlite3', database: url } : { type: dialect, url };
    const source = await new DataSource({ ...place, entities: [orders] }).initialize();
    return {
      root: source.manager,
      adapt: fromTypeorm,
      transaction: (work) => source.transaction(work),
      insert: (tx, no) => tx.insert(orders, { no }),
      end: () => source.destroy(),
    };
  },

  async Prisma(dialect, { url }, useTextProtocol = !isMariaDb()) {
    const adapters = {
      postgres: () => new PrismaPg(url),
      mysql: () => new PrismaMariaDb(url, { useTextProtocol }),
      sqlite: () => new PrismaBetterSqlite3({ url }),
    };
    prismaClients[dialect] ??= await generatePrismaClient(dialect === 'postgres' ? 'postgresql' : dialect);
    const root = new prismaClients[dialect]({ adapter: adapters[dialect]() });
    return {
      root,
      adapt: fromPrisma,
      transaction: (work) => root.$transaction(work, { maxWait: 30_000, timeout: 30_000 }),
      insert: (tx, no) => tx.orders.createMany({ data: { no } }),
      end: () => root.$disconnect(),
    };
  },
};
