import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readPayees } from '../../examples/payouts/payees.js';
import { deployToken } from '../support/contracts.js';
import { FINALITY, newAddress, startChain } from '../support/evm.js';
import { launchScript, ROOT } from '../support/processes.js';
import { loseAnswer } from '../support/rpc-server.js';
import { scratch } from '../support/scratch.js';

async function setUp(amounts: string[], balance: bigint) {
  const chain = await startChain();
  const token = await deployToken(chain, balance);
  const node = await chain.front();
  const [file, ledger, payees] = [scratch('payees.csv'), scratch('ledger.db'), amounts.map(newAddress)];
  const rows = amounts.map((amount, n) => `INV-${n};${payees[n]};${amount}\r\n`);
  writeFileSync(file, `\ufeffReference;Address;Amount\r\n${rows.join('')};;\r\n`);
  const args = [file, '--url', node.url, '--chain-id', '31337', '--token', token.address, '--ledger', ledger];
  const launch = () =>
    launchScript('examples/payouts/pay.ts', args, { env: { PRIVATE_KEY: chain.privateKey } });
  const runToEnd = async () => {
    const run = launch();
    await expect
      .poll(async () => (await chain.mine(), run.child.exitCode), { timeout: 100_000, interval: 200 })
      .not.toBeNull();
    return run.exited;
  };
  return {
    chain,
    token,
    node,
    file,
    launch,
    runToEnd,
    balances: () => Promise.all(payees.map(token.balance)),
  };
}

test('the example pays 200 token transfers exactly once, through kills and lost answers', {
  timeout: 240_000,
}, async () => {
  const units = Array.from({ length: 200 }, (_, n) => BigInt(n) * 1_000_000n + 500_000n);
  const sum = units.reduce((a, b) => a + b);
  // It has twice what it needs, so that a second payment would go through.
  const { chain, token, node, launch, runToEnd, balances } = await setUp(
    units.map((_, n) => `${n},5`),
    2n * sum,
  );

  // It dies with bytes stored and unsent, with answers unheard, and among estimates.
  for (const [method, calls, isPassedOn] of [
    ['eth_sendRawTransaction', 10, false],
    ['eth_sendRawTransaction', 70, true],
    ['eth_estimateGas', 30, true],
  ]) {
    const run = launch();
    let left = calls;
    node.rules = {
      [method]: async (params, real) => {
        if (--left > 0)
          return method === 'eth_sendRawTransaction' && left % 5 === 0 ? loseAnswer(params, real) : real();
        await run.kill();
        return isPassedOn ? real() : null;
      },
    };
    await expect
      .poll(async () => (await chain.mine(), run.child.signalCode), { timeout: 100_000, interval: 200 })
      .toBe('SIGKILL');
  }
  node.rules = {};
  expect(await chain.count()).toBeLessThan(200);
  expect(await runToEnd()).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/\[200\/200\].*Paid 200 of 200, 20000 in all/s),
  });
  await chain.mine(FINALITY);
  expect([await balances(), await token.balance(chain.account.address)]).toEqual([units, sum]);
});

test('it reports a shortfall and pays the rest on a rerun, and pays nothing from a file with a bad line', async () => {
  const { chain, token, file, runToEnd, balances } = await setUp(['30', '30', '30'], 70_000_000n);
  expect(await runToEnd()).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/Paid 2 of 3.*NOT_APPLIED.*insufficient/s),
  });
  await token.write('mint', chain.account.address, 100_000_000n);
  await chain.mine();
  const good = readFileSync(file, 'utf8');
  writeFileSync(file, `${good}INV-9;0x12;5`);
  expect(await runToEnd()).toMatchObject({ code: 2, stderr: expect.stringContaining('Line 6') });
  writeFileSync(file, good);
  expect(await runToEnd()).toMatchObject({ code: 0 });
  expect(await balances()).toEqual(Array(3).fill(30_000_000n));
});

const A = `0x${'1'.repeat(40)}`;
const read = (file, mark?) =>
  readPayees(Buffer.from(file), 6, mark).map(({ reference, amount }) => [reference, amount]);
const withAmounts = (...amounts) =>
  `reference;address;amount\n${amounts.map((amount, n) => `R${n};${A};${amount}`).join('\n')}`;

test.each([
  ['with mixed line ends', `reference,address,amount\r\n\n7,${A},1250.5\n`],
  [
    'from Excel, with a title and empty rows',
    `\ufeffJanuary,,\r\n,,\r\n Amount ,REFERENCE,Address\r\n"1,250.50",007,${A} \r\n,,\r\n`,
  ],
  ['with semicolons and a decimal comma', `sep=;\nreference;address;amount\n7;${A};1.250,50`],
  [
    'as Unicode text',
    Buffer.from(`\ufeffreference\taddress\tamount\r\n7\t${A}\t1\u202f250,5\r\n`, 'utf16le'),
  ],
  [
    'in Windows-1252, from an old Mac',
    Buffer.from(`name,reference,address,amount\r"Café, ""Süd""",7,${A},1250.5\r`, 'latin1'),
  ],
])('a file that is saved %s reads the same', (_, file) => {
  expect(read(file)).toEqual([['7', 1_250_500_000n]]);
});

test('the sample file reads as it stands', () => {
  expect(read(readFileSync('examples/payouts/payees.csv'))).toEqual([
    ['INV-1001', 1_250_500_000n],
    ['INV-1002', 80_000_000n],
    ['INV-1003', 750_000n],
  ]);
});

test('an amount that has two readings is settled by the rest of the file, or by the user', () => {
  expect(read(withAmounts('1.250', '2,5'))[0]).toEqual(['R0', 1_250_000_000n]);
  expect(read(withAmounts('1.250', '2.5'))[0]).toEqual(['R0', 1_250_000n]);
  expect(read(withAmounts('1.250'), '.')).toEqual([['R0', 1_250_000n]]);
});

test.each([
  [withAmounts('1.250'), 'two ways'],
  [withAmounts('1.5', '2,5'), 'Line 3'],
  [withAmounts('1.2E+3'), 'not an amount'],
  [withAmounts('-5'), 'not an amount'],
  [withAmounts(''), 'more than 0'],
  [withAmounts('0.1234567'), '6 decimals'],
  [`reference,address,amount\nR,${A},1,50`, 'more cells'],
  [`reference,address,amount\n7,${A},1\n007,${A},1`, 'also on line 2'],
  [`reference,address,amount\n1.23E+11,${A},1`, 'rewrites it'],
  [`reference,address,amount\n"R,${A},1`, 'Quote Not Closed'],
  [`R,${A},1`, 'needs a header'],
])('%j is refused: %s', (file, words) => {
  expect(() => read(file)).toThrow(words);
});

test("the example's own file is read", () => {
  expect(read(readFileSync(join(ROOT, 'examples/payouts/payees.csv')))[0]).toEqual([
    'INV-1001',
    1_250_500_000n,
  ]);
});

const withReference = (reference) => `reference;address;amount\n${reference};${A};1`;

test.each([
  'JAN-01',
  'march1',
  '1-SEPT',
  '3 Okt 2027',
  'true',
  '1:30',
  '1 PM',
  '+44',
  '(12)',
  '5%',
  '$5',
  '12E3',
])('the reference %s is refused, since saving the file again would make it another key', (reference) =>
  expect(() => read(withReference(reference))).toThrow('rewrites it'),
);

test.each(['INV-1001', 'PAY-JAN-01', '2027-01-A', 'MARK-1', 'E3', 'May', '1001'])(
  'the reference %s is kept',
  (reference) => expect(read(withReference(reference))).toEqual([[reference, 1_000_000n]]),
);
