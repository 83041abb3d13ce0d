import { cpSync, existsSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';

const SCOPE = join(import.meta.dirname, 'node_modules/@confluentinc');
const ROOT = join(import.meta.dirname, '../..');

export const CONFLUENT_OBSTACLE =
  !existsSync(join(SCOPE, 'kafka-javascript/build/Release/confluent-kafka-javascript.node')) &&
  "Confluent's client is not compiled. Run: npm run setup -- test/confluent && npm run --prefix test/confluent compile";

export const loadConfluent = () => createRequire(import.meta.url)('@confluentinc/kafka-javascript').KafkaJS;

/** Installs the command in `folder` with Confluent's client and no kafkajs, and returns its path. */
export function installWithConfluent(folder) {
  mkdirSync(join(folder, 'node_modules'), { recursive: true });
  for (const name of ['dist', 'package.json'])
    cpSync(join(ROOT, name), join(folder, name), { recursive: true });
  for (const name of readdirSync(join(ROOT, 'node_modules')))
    if (name !== 'kafkajs') symlinkSync(join(ROOT, 'node_modules', name), join(folder, 'node_modules', name));
  symlinkSync(SCOPE, join(folder, 'node_modules/@confluentinc'));
  return join(folder, 'dist/cli/main.js');
}
