export type { Dialect, SqlSession } from '../ledger/front.js';
export type { Columns } from './columns.js';
export { fromMysql2, fromPg, fromPostgresJs, fromSqlite } from './drivers.js';
export { type Inserted, type InsertOnce, insertOnce } from './insert-once.js';
export { fromDrizzle, fromKnex, fromKysely, fromPrisma, fromSequelize, fromTypeorm } from './orms.js';
export { type Transition, type Transitioned, transition } from './transition.js';
