import type { Dialect } from '../../ledger/front.js';
import { mysql } from './mysql.js';
import { postgres } from './postgres.js';
import type { DialectRules } from './rules.js';
import { sqlite } from './sqlite.js';

export const DIALECTS: Record<Dialect, DialectRules> = { postgres, mysql, sqlite };
