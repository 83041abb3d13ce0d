import { resolve } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isUuid, readUuid, uuidFromHex, writeUuid } from '../../src/base/bytes.js';
import { parseDuration } from '../../src/base/duration.js';
import { parseStoreLocation } from '../../src/cli/store-location.js';
import { retryAfterMs } from '../../src/retry/retry-after.js';

const SEEDED = { seed: 1, numRuns: 500 };

test('a duration is what exact arithmetic makes it, rounded up', () => {
  const unit = fc.constantFrom(
    ['ms', 1n],
    ['s', 1000n],
    ['m', 60_000n],
    ['h', 3_600_000n],
    ['d', 86_400_000n],
  );
  const property = fc.property(fc.bigInt(1n, 99_999n), unit, (hundredths, [name, ms]) => {
    const text = `${hundredths / 100n}.${String(hundredths % 100n).padStart(2, '0')}${name}`;
    expect(parseDuration('lease', text)).toBe(Number((hundredths * ms + 99n) / 100n));
  });
  fc.assert(property, SEEDED);
});

test('any other value is a whole, positive duration, or is refused by name', () => {
  const text = fc.string({ unit: fc.constantFrom(...'019.-e smhd'), maxLength: 5 });
  const property = fc.property(fc.oneof(text, fc.double()), (value) => {
    let ms;
    try {
      ms = parseDuration('lease', value);
    } catch (error) {
      expect(error).toMatchObject({ code: 'INVALID_ARGUMENT', message: expect.stringMatching(/^lease /) });
      return;
    }
    expect(Number.isSafeInteger(ms) && ms > 0).toBe(true);
  });
  fc.assert(property, SEEDED);
});

test('Retry-After reads a date in each of its three formats as Date wrote it', () => {
  const now = Date.UTC(2031, 2, 4);
  const weekdays = new Intl.DateTimeFormat('en', { weekday: 'long', timeZone: 'UTC' });
  const property = fc.property(fc.integer({ min: -1.5e9, max: 1.5e9 }), (seconds) => {
    const date = new Date(now + seconds * 1000);
    const [weekday, day, month, year, time] = date.toUTCString().split(/,? /);
    for (const text of [
      date.toUTCString(),
      `${weekdays.format(date)}, ${day}-${month}-${year.slice(2)} ${time} GMT`,
      `${weekday} ${month} ${day.replace(/^0/, ' ')} ${time} ${year}`,
    ])
      expect(retryAfterMs(text, now)).toBe(Math.max(0, seconds * 1000));
  });
  fc.assert(property, SEEDED);
});

test("a UUID's bytes are those that Buffer reads from its digits", () => {
  const property = fc.property(fc.uuid(), fc.nat(8), (uuid, at) => {
    const hex = uuid.replaceAll('-', '');
    const bytes = Buffer.alloc(24);
    expect(writeUuid(bytes, at, uuid)).toBe(at + 16);
    expect(bytes.toString('hex')).toBe(('00'.repeat(at) + hex).padEnd(48, '0'));
    expect([readUuid(bytes, at), uuidFromHex(hex), isUuid(uuid)]).toEqual([uuid, uuid, true]);
  });
  fc.assert(property, SEEDED);
});

test("a store's URL is kept whole or refused, is never taken for a file, and no refusal shows its password", () => {
  const scheme = fc.constantFrom(['postgresql', 'postgres'], ['MariaDB', 'mysql'], ['rediss', 'redis']);
  const space = fc.constantFrom('', ' ', '\n', '\ufeff');
  const property = fc.property(scheme, fc.string(), space, ([name, type], password, before) => {
    const urlWith = (text) => `${name}://app:hunter${text}@127.0.0.1:1/shop`;
    const address = urlWith(encodeURIComponent(password));
    expect(parseStoreLocation('--store', before + address)).toEqual({ type, address });
    let said;
    try {
      said = parseStoreLocation('--store', urlWith(password)).type;
    } catch (error) {
      said = error.message;
    }
    expect(said).not.toMatch(/hunter|sqlite/);
  });
  fc.assert(property, SEEDED);
});

test('a path is a SQLite file', () => {
  const property = fc.property(fc.constantFrom('./', '/', 'C:\\'), fc.string(), (start, rest) => {
    const path = `${start}${rest}.db`;
    expect(parseStoreLocation('--store', path)).toEqual({ type: 'sqlite', address: resolve(path) });
  });
  fc.assert(property, SEEDED);
});
