/** Reads `verify`, in the gateway's file and in code alike. No error repeats a secret. */
import type { Duration } from '../../base/duration.js';
import { invalid } from '../../base/errors.js';
import {
  duration,
  headerName,
  matching,
  members,
  type OptionReader,
  oneOf,
  oneOrMore,
  required,
  text,
} from '../../base/options.js';
import type { RequestHead } from '../messages.js';
import { type HmacFormat, PRESETS, type Scheme } from './schemes.js';
import { HmacVerifier, type Verifier } from './verifier.js';

const DEFAULT_TOLERANCE_MS = 300_000;

/** It may be undefined only so that `process.env.NAME` can be passed. An unset variable is refused at start. */
type Secret = string | undefined;

export type VerifyOptions =
  | (({ scheme: keyof typeof PRESETS } | ({ scheme: 'hmac' } & HmacFormat)) & {
      /** Give several while you rotate them. Any one may match. */
      secret: Secret | readonly Secret[];
      /** How far the time of signing may be from now, where the scheme has one. Default 5 minutes. */
      tolerance?: Duration;
    })
  /** For a provider that signs in another way. Only `true` lets the request in. */
  | ((request: RequestHead & { body: Buffer }) => boolean | Promise<boolean>);

/** A secret that was saved in a file often ends in a line break. */
export const secretText: OptionReader<string> = (value, name) => {
  if (typeof value === 'string' && value.trim()) return value.replace(/[\r\n]+$/, '');
  const hint = value === undefined ? ' Is its environment variable set?' : '';
  throw invalid(`${name} must be text that is not empty.${hint}`);
};

const HMAC_FORMAT = {
  header: required(headerName),
  algorithm: oneOf('sha1', 'sha256', 'sha512'),
  encoding: oneOf('hex', 'base64'),
  prefix: text,
  separator: text,
  timestampHeader: headerName,
  timestampPrefix: text,
  signs: matching<string>(
    'text with {body} in it',
    (value) => typeof value === 'string' && value.includes('{body}'),
  ),
};

/** The gateway's file has its own ways to write a secret and a duration. */
export function verifyOption(secret = secretText, tolerance = duration): OptionReader<Verifier> {
  const common = {
    scheme: required(oneOf(...(Object.keys(PRESETS) as (keyof typeof PRESETS)[]), 'hmac')),
    secret: required(oneOrMore(secret)),
    tolerance,
  };
  return (value, name) => {
    if (typeof value === 'function') return ownVerifier(value as Extract<VerifyOptions, CallableFunction>);
    const read = members(Object(value).scheme === 'hmac' ? { ...common, ...HMAC_FORMAT } : common)(
      value,
      name,
    );
    const scheme: Scheme = read.scheme === 'hmac' ? (read as unknown as HmacFormat) : PRESETS[read.scheme];
    const faults = [...faultsOfScheme(scheme, read.tolerance !== undefined)];
    if (faults.length > 0) throw invalid(`${name} ${faults.join('; ')}.`);
    const keys = read.secret.map((each) =>
      scheme.hasEncodedSecret ? decodeSecret(each, `${name}.secret`) : Buffer.from(each),
    );
    return new HmacVerifier(scheme, keys, read.tolerance ?? DEFAULT_TOLERANCE_MS);
  };
}

function* faultsOfScheme(scheme: Scheme, hasTolerance: boolean): Generator<string> {
  const { timestampHeader, timestampPrefix, separator, signs = '' } = scheme;
  const isTimed = Boolean(timestampHeader ?? timestampPrefix);
  if (timestampHeader && timestampPrefix)
    yield 'has both "timestampHeader" and "timestampPrefix"; choose one';
  if (timestampPrefix && !separator) yield 'needs a "separator", to tell the time from the signature';
  if (isTimed && !signs.includes('{timestamp}'))
    yield 'needs {timestamp} in "signs", since anyone can change a time that is not signed';
  if (!isTimed && signs.includes('{timestamp}')) yield 'needs a "timestampHeader" or a "timestampPrefix"';
  else if (!isTimed && hasTolerance) yield 'has a "tolerance", but its scheme signs no time';
}

function decodeSecret(secret: string, name: string): Buffer {
  const encoded = secret.trim().replace(/^whsec_/, '');
  if (/^[A-Za-z\d+/]{2,}={0,2}$/.test(encoded)) return Buffer.from(encoded, 'base64');
  throw invalid(`${name} must be whsec_ and then base64. For a public key (whpk_), verify with a function.`);
}

function ownVerifier(isGenuine: Extract<VerifyOptions, CallableFunction>): Verifier {
  return {
    faultIn: async ({ head, bytes }) =>
      (await isGenuine({ ...head, body: bytes })) === true ? undefined : 'Its signature was refused.',
  };
}
