import { hash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { encodeFunctionData } from 'viem';
import { generatePrivateKey, privateKeyToAccount } from 'viem/accounts';
import { ETHER, GWEI, newAddress } from './evm.js';
import { ROOT } from './processes.js';

export const MANNERS = [
  'reverts',
  'returns false',
  'returns nothing',
  'takes a fee',
  'pays another',
  'logs as ERC-223',
  'logs nothing',
];

/** The compiler takes seconds to load, so its output is kept. */
export async function contract(name: string) {
  const content = readFileSync(new URL('contracts.sol', import.meta.url), 'utf8');
  const path = join(ROOT, '.cache', `contracts-${hash('sha256', content)}.json`);
  if (!existsSync(path)) {
    const { default: solc } = await import('solc');
    const settings = {
      outputSelection: { '*': { '*': ['abi', 'evm.bytecode.object', 'evm.deployedBytecode.object'] } },
    };
    const output = solc.compile(
      JSON.stringify({ language: 'Solidity', sources: { all: { content } }, settings }),
    );
    mkdirSync(join(ROOT, '.cache'), { recursive: true });
    writeFileSync(`${path}.${process.pid}`, output);
    renameSync(`${path}.${process.pid}`, path);
  }
  const { abi, evm } = JSON.parse(readFileSync(path, 'utf8')).contracts.all[name];
  return { abi, bytecode: `0x${evm.bytecode.object}`, code: `0x${evm.deployedBytecode.object}` };
}

/** A token of which the chain's account has `balance`. */
export async function deployToken(chain, balance: bigint, manner = 'reverts') {
  const { abi, code } = await contract('Token');
  const [address, admin] = [newAddress(), privateKeyToAccount(generatePrivateKey())];
  await chain.call('anvil_setCode', address, code);
  await chain.fund(admin.address, 10n * ETHER);
  const callOf = (functionName, ...args) => ({
    to: address,
    data: encodeFunctionData({ abi, functionName, args }),
  });
  let nonce = 0;
  const token = {
    address,
    abi,
    /** Its tip puts it first in the next block. */
    write: (...call) =>
      chain.stranger(
        { ...callOf(...call), value: 0n, nonce: nonce++, maxPriorityFeePerGas: 90n * GWEI },
        admin,
      ),
    balance: async (owner) => BigInt(await chain.call('eth_call', callOf('balanceOf', owner), 'latest')),
  };
  await token.write('mint', chain.account.address, balance);
  await token.write('behave', MANNERS.indexOf(manner));
  await chain.mine();
  return token;
}
