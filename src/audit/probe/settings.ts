import { invalid } from '../../base/errors.js';
import { isLoopback } from '../../base/listen.js';
export type User = 'first' | 'second';

/** What the person who runs the probes has given. */
export interface ProbeSettings {
  /** The API's base URL, to which each path is appended. */
  url: URL;
  allowedHosts: string[];
  /** Each user's headers, by lower-case name. */
  users: { first: Record<string, string>; second?: Record<string, string> };
  pathValues: Record<string, string>;
  /** Added to every request to the API. */
  query: Record<string, string>;
  /** Either of these replaces the document's GETs. A string is a path, and may hold the write's `{parameters}`. */
  countUrl?: string | URL;
  countCommand?: () => Promise<string>;
  /** How long the late repeat waits. */
  lateMs: number;
  /** How long an effect may take to show. */
  settleMs: number;
  timeoutMs: number;
  /** How many copies race. */
  burst: number;
}

/** Refuses any host that is neither loopback nor allowed by name. Names are not resolved, since what they point to can change. */
export function checkTargets({ url, countUrl, allowedHosts }: ProbeSettings): void {
  for (const { hostname, port, protocol } of countUrl instanceof URL ? [url, countUrl] : [url]) {
    // The URL parser has already turned every spelling of an address into its usual one.
    if (isLoopback(hostname)) continue;
    const withPort = `${hostname}:${port || (protocol === 'https:' ? 443 : 80)}`;
    if (allowedHosts.some((name) => [hostname, withPort].includes(name.toLowerCase()))) continue;
    throw invalid(
      `Probes send real writes, and ${hostname} is not loopback. If it is a test system, add --allow-host ${hostname}.`,
    );
  }
}
