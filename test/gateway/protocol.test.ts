import { protocolSuite } from '../protocol/suite.js';
import { routes, startGateway } from '../support/cli.js';
import { BRIEF } from '../support/client.js';

protocolSuite({
  scoped: false,
  // The gateway's timeout also covers connecting, and applies to the retries that a test sends.
  briefTimeout: BRIEF,
  start(api, { store, lease, requireKey, routes: list, notApplied, maxBodyMib, timeout } = {}) {
    const values = {
      lease,
      'not-applied': notApplied,
      'max-body-mib': maxBodyMib,
      'upstream-timeout': timeout,
    };
    const flags = Object.entries(values).flatMap(([name, value]) =>
      value ? [`--${name}`, String(value)] : [],
    );
    if (requireKey) flags.push('--require-key');
    return startGateway(api.url, [...flags, ...(list ? routes(...list) : [])], { store });
  },
});
