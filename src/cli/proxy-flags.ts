/** What the gateway and the fault proxy both need: an API to stand in front of, and an address to listen on. */
import { invalid } from '../base/errors.js';
import { type FlagValues, flag, httpUrl, nonEmpty } from './flags.js';

export const PROXY_FLAGS = {
  upstream: flag('<url>', 'the API to stand in front of', httpUrl),
  host: flag('<address>', 'the address to listen on', nonEmpty, '127.0.0.1'),
};

export function upstreamOf({ upstream }: FlagValues<typeof PROXY_FLAGS>): URL {
  if (!upstream) throw invalid('--upstream is required: the URL of the API, such as http://127.0.0.1:3000.');
  if (upstream.search) throw invalid('--upstream must not have a query.');
  return upstream;
}
