import { onTestFinished } from 'vitest';
import { type FaultProxyOptions, startFaultProxy } from '../../src/chaos/index.js';

/** A fault proxy that closes when the test ends. `proxy.next('drop-response')` scripts one fault. */
export async function faultProxy(upstream: string, options: Partial<FaultProxyOptions> = {}) {
  const proxy = await startFaultProxy({ upstream, seed: 1, ...options });
  onTestFinished(proxy.close);
  return proxy;
}
