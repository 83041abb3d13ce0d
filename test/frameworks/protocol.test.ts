import { describe, onTestFinished } from 'vitest';
import { protocolSuite } from '../protocol/suite.js';
import { listen } from '../support/api.js';
import { launchApp } from '../support/apps.js';
import { scratch } from '../support/scratch.js';
import { APPS } from './apps/index.js';
import { relayingApp } from './relaying-app.js';

/** The parser goes first in half of the apps that have the choice. `handlers.test.ts` tries each both ways. */
const PARSER_FIRST = new Set(['Express 5', 'Koa']);

describe.for(Object.keys(APPS))('%s', (name) => {
  protocolSuite({
    scoped: true,
    briefTimeout: '200ms',
    async start(api, { store = scratch('ops.db'), ownProcess = false, ...more } = {}) {
      const settings = { name, api: api.url, store, parserFirst: PARSER_FIRST.has(name), ...more };
      if (ownProcess) return { store, ...(await launchApp('./relaying-app.js', 'relayingApp', settings)) };
      const { ledger, server } = await relayingApp(settings);
      onTestFinished(() => ledger.close({ timeout: 1000 }));
      return { store, url: await listen(server) };
    },
  });
});
