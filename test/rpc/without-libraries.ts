// Imports the entry points as a user would who has installed no chain library.
import { register } from 'node:module';

const hook = `export function resolve(name, context, next) {
  if (/^(viem|ethers|@solana|@nktkas)/.test(name)) throw new Error('loaded ' + name);
  return next(name, context);
}`;
register(`data:text/javascript,${encodeURIComponent(hook)}`);

for (const folder of ['', 'rpc/', 'senders/evm/', 'senders/exchanges/'])
  await import(`../../src/${folder}index.js`);
await import('../../src/rpc/viem.js').then(
  () => process.exit(1),
  () => {},
);
