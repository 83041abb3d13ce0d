import { PrismaBetterSqlite3 } from '@prisma/adapter-better-sqlite3';
import { PrismaMariaDb } from '@prisma/adapter-mariadb';
import { PrismaPg } from '@prisma/adapter-pg';
import { defineContract, postgres15, postgresDriver } from '@prisma/orm-postgres/contract-builder';
import prisma8 from '@prisma/orm-postgres/runtime';
import Database from 'better-sqlite3';
import { sql } from 'drizzle-orm';
import * as mysqlCore from 'drizzle-orm/mysql-core';
import { drizzle as drizzleMysql } from 'drizzle-orm/mysql2';
import { drizzle as drizzlePg } from 'drizzle-orm/node-postgres';
import * as pgCore from 'drizzle-orm/pg-core';
import { drizzle as drizzlePostgresJs } from 'drizzle-orm/postgres-js';
import knex from 'knex';
import {
  CamelCasePlugin,
  Kysely,
  MysqlDialect,
  ParseJSONResultsPlugin,
  PostgresDialect,
  SqliteDialect,
} from 'kysely';
import { DataTypes, Sequelize } from 'sequelize';
import { DataSource, EntitySchema } from 'typeorm';
import {
  fromDrizzle,
  fromKnex,
  fromKysely,
  fromPrisma,
  fromSequelize,
  fromTypeorm,
} from '../../src/sql/index.js';
import { isMariaDb } from '../servers/mysql.js';
import { generatePrismaClient } from './prisma-client.js';

export { drizzlePostgresJs };

const prismaClients = {};

/** The ORMs to test on a kind of database. */
export function clientsOn({ name, dialect }) {
  const absent = {
    postgres: [],
    mysql: ['Prisma 8'],
    // Drizzle's transactions are synchronous there, and go through the driver's adapter.
    sqlite: ['Drizzle', 'Prisma 8', 'Sequelize'],
  }[dialect];
  return Object.entries(CLIENTS).filter(([orm]) =>
    name.startsWith('postgres.js') ? orm === 'Drizzle' : !absent.includes(orm),
  );
}

/** Each ORM on one database: its root, its adapter, its way to open a transaction, and an insert through its own API. */
export const CLIENTS = {
  Drizzle(dialect, { pool }) {
    const [drizzle, table, text] =
      dialect === 'mysql'
        ? [drizzleMysql, mysqlCore.mysqlTable, mysqlCore.text]
        : [pool.unsafe ? drizzlePostgresJs : drizzlePg, pgCore.pgTable, pgCore.text];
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

  Sequelize(_dialect, { url }) {
    const options = { logging: false, query: { nest: true } };
    const root = new Sequelize(url, options);
    const orders = root.define(
      'orders',
      { no: { type: DataTypes.STRING, primaryKey: true } },
      { timestamps: false },
    );
    return {
      root,
      adapt: fromSequelize,
      transaction: (work) => root.transaction(work),
      insert: (transaction, no) => orders.create({ no }, { transaction }),
      end: () => root.close(),
    };
  },

  'Prisma 8'(_dialect, { url }) {
    const contract = defineContract(
      { requiredCapabilities: [...postgres15, ...postgresDriver] },
      ({ field, model, type }) => ({
        models: {
          Order: model('Order', { fields: { no: field.column(type.String()).id() } }).sql({
            table: 'orders',
          }),
        },
      }),
    );
    const root = prisma8({ contract, url, verifyContractSignature: false });
    return {
      root,
      adapt: fromPrisma,
      transaction: (work) => root.transaction(work),
      insert: (tx, no) => tx.orm.public.Order.create({ no }),
      end: () => root.close(),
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
