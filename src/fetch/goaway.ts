/**
 * HTTP/2's GOAWAY names the last stream that the server may have processed (RFC 9113, section 6.8). undici does not
 * pass that on, so it is read from the session. Where that cannot be found, such a request stays unknown.
 */
import type { ClientHttp2Session } from 'node:http2';

export interface StreamWatcher {
  readonly request: { origin: string; path?: string; method: string };
  /** Set if the request goes out over HTTP/2. */
  isAboveGoaway: (() => boolean) | undefined;
}

interface Connection {
  session: ClientHttp2Session;
  lastStreamId: number;
}

const connections = new WeakMap<object, Connection | null>();
let starting: StreamWatcher | undefined;
let isSubscribed = false;

/** Call as a request starts. undici announces its socket next, before it does anything else. */
export function watchStream(watcher: StreamWatcher): void {
  starting = watcher;
  // A dispatcher that announces nothing must not have some later request taken for this one.
  queueMicrotask(() => {
    starting = undefined;
  });
  if (isSubscribed) return;
  isSubscribed = true;
  globalThis.process
    ?.getBuiltinModule?.('node:diagnostics_channel')
    .subscribe('undici:client:sendHeaders', onSend);
}

function onSend(message: unknown): void {
  const { request, socket } = message as { request?: StreamWatcher['request']; socket?: object };
  const own = starting;
  starting = undefined;
  if (!own || !socket || !request || targetOf(request) !== targetOf(own.request)) return;
  const connection = connectionOf(socket);
  // Streams that wait for the session get later ids than this, which errs towards unknown.
  const streamId = connection?.session.state.nextStreamID;
  if (connection && streamId) own.isAboveGoaway = () => streamId > connection.lastStreamId;
}

function targetOf({ method, origin, path }: StreamWatcher['request']): string {
  return `${method} ${origin}${path}`;
}

function connectionOf(socket: object): Connection | null {
  const known = connections.get(socket);
  if (known !== undefined) return known;
  const session = Object.getOwnPropertySymbols(socket)
    .map((symbol) => (socket as Record<symbol, ClientHttp2Session | undefined>)[symbol])
    .find((value) => typeof value?.goaway === 'function');
  const connection = session ? { session, lastStreamId: Number.POSITIVE_INFINITY } : null;
  // Ahead of undici's listener, which fails the request.
  connection?.session.prependListener('goaway', (_code, lastStreamId: number) => {
    connection.lastStreamId = lastStreamId;
  });
  connections.set(socket, connection);
  return connection;
}
