import { test } from 'vitest';
import { storeContract } from '../../src/testing/index.js';
import { connectForTest, describeOn } from '../support/databases.js';

describeOn(['Postgres', 'PgBouncer', 'postgres.js', 'postgres.js 3 on PgBouncer', 'MySQL'], (kind) => {
  test.for(storeContract)('$name', async (contract) => {
    const url = await kind.server.createDatabase();
    await contract.run(() => connectForTest(url).store());
  });
});
