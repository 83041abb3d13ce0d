/** What the gateway and the fault proxy both need: an API to stand in front of, and a place to listen. */
import type { Command } from 'commander';
import { invalid } from '../base/errors.js';
import { addFlag, httpUrl, portNumber } from './flags.js';

export interface ProxyFlags {
  upstream?: URL;
  host: string;
  port: number;
}

export function addProxyFlags(command: Command, defaultPort: string): void {
  addFlag(command, '--upstream <url>', 'the API to stand in front of', { parse: httpUrl });
  addFlag(command, '--host <address>', 'the address to listen on', { default: '127.0.0.1' });
  addFlag(command, '--port <number>', 'the port to listen on', { parse: portNumber, default: defaultPort });
}

export function upstreamOf({ upstream }: ProxyFlags): URL {
  if (!upstream) throw invalid('--upstream is required: the URL of the API, such as http://127.0.0.1:3000.');
  if (upstream.search) throw invalid('--upstream must not have a query.');
  return upstream;
}
