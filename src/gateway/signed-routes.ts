/** What the gateway does, besides checking signatures, to keep forgeries away from a webhook's handler and its records. */
import { invalid } from '../base/errors.js';
import { hasBody, type RequestHead } from '../http/messages.js';
import { findRoute, isAmbiguous, type Route } from '../http/routes.js';

export function assertForgeriesAreRefused(routes: Route[]): void {
  for (const { path, methods, rules, checked } of routes) {
    // Each forgery that the upstream refused would be unknown, and would hold back the real event of its id.
    if (rules.event && !rules.repeatable && !rules.verify && !rules.notApplied?.length)
      throw invalid(
        `The route ${path} has "onUnknown: ${checked ? 'check' : 'hold'}", so anyone could fill the store with unknown events. Give it "verify", or list the status with which its handler refuses a forgery under "notApplied".`,
      );
    const first =
      rules.verify && findRoute(routes, { method: methods?.[0] ?? 'POST', url: path, headers: {} });
    if (first && !first.rules.verify)
      throw invalid(
        `The route ${first.path} takes the requests of ${path}, and would not verify them. Put it later.`,
      );
  }
}

/**
 * Makes a test for a request that would bring a body to a signed route's path by another method, and that no route of its
 * own takes. A script may well read a body whatever the method.
 */
export function evasionTest(routes: Route[]): (head: RequestHead, taken: Route) => boolean {
  const signed = routes.filter(({ rules }) => rules.verify);
  const methods = [...new Set(signed.map((route) => route.methods?.[0] ?? 'POST'))];
  return (head, taken) =>
    methods.some((method) => {
      if (method === head.method || taken.rules.verify || taken.segments.at(-1) !== '*' || !hasBody(head))
        return false;
      const probe = { ...head, method };
      return findRoute(routes, probe)?.rules.verify !== undefined || isAmbiguous(signed, probe);
    });
}
