/** Requests to the server, the token that they carry, and whether the server is there. */
import { Shared } from './shared.js';

const TOKEN = 'retrysafe-token';
const PING_EVERY_MS = 2000;
const PING_TIMEOUT_MS = 5000;

export interface ServerState {
  /** `locked` means that the server wants a token. */
  state: 'up' | 'locked' | 'down';
  /** Why it is not up. */
  problem?: string;
  /** How often it has come back up. Pages load their data again when this changes. */
  recoveries: number;
}

export const connection = new Shared<ServerState>({ state: 'up', recoveries: 0 });

export class RequestError extends Error {
  /** Of the console's own answer. Undefined if none came, and then what the request did is not known. */
  readonly status: number | undefined;

  constructor(message: string, status?: number) {
    super(message);
    this.status = status;
  }

  /** Whether the server turned the request down, and so changed nothing. */
  get isRefusal(): boolean {
    return this.status !== undefined && this.status < 500;
  }
}

export async function post(action: string, input: unknown, signal?: AbortSignal): Promise<unknown> {
  const noAnswer = (): never => {
    throw new RequestError(
      signal?.aborted
        ? 'The server does not answer. It may be frozen or overloaded.'
        : 'The server cannot be reached. It may have stopped, or the network may be down.',
    );
  };
  const response = await fetch(location.pathname, {
    method: 'POST',
    // A type of our own, which an app's body parsers leave alone.
    headers: {
      'Content-Type': 'application/vnd.retrysafe',
      'Retrysafe-Token': sessionStorage.getItem(TOKEN) ?? '',
    },
    body: JSON.stringify({ action, input }),
    signal,
  }).catch(noAnswer);
  const answer = parsed(await response.text().catch(noAnswer));
  if (response.ok && 'output' in answer) return answer.output;
  if (typeof answer.error === 'string') throw new RequestError(answer.error, response.status);
  throw new RequestError(`A proxy or a sign-in page answered ${response.status} in place of the console.`);
}

function parsed(text: string): { output?: unknown; error?: unknown } {
  try {
    return Object(JSON.parse(text));
  } catch {
    return {};
  }
}

let latestPing = 0;

/** Finds out whether the server is there. Resolves to the problem, if there is one. */
export async function ping(): Promise<string | undefined> {
  const number = ++latestPing;
  const failure = await post('ping', {}, AbortSignal.timeout(PING_TIMEOUT_MS)).then(
    () => undefined,
    (error: RequestError) => error,
  );
  const state = !failure ? 'up' : failure.status === 401 ? 'locked' : 'down';
  const before = connection.value;
  // An older ping may have carried an older token.
  if (number === latestPing && (state !== before.state || failure?.message !== before.problem)) {
    connection.set({
      state,
      problem: failure?.message,
      recoveries: before.recoveries + Number(state === 'up'),
    });
    if (state === 'locked') otherTabs?.postMessage(null);
  }
  return failure?.message;
}

export async function watchConnection(): Promise<never> {
  for (;;) {
    await ping();
    do await new Promise((resolve) => setTimeout(resolve, PING_EVERY_MS));
    while (document.hidden);
  }
}

/**
 * A tab that needs the token asks the others with `null`, so that a record opens in a new tab at once. Under a path, the
 * console shares its origin with an app whose pages could ask too, so there each tab asks its user.
 */
const otherTabs = location.pathname === '/' ? new BroadcastChannel(TOKEN) : undefined;
otherTabs?.addEventListener('message', ({ data }: MessageEvent<string | null>) => {
  const { state } = connection.value;
  if (data === null && state === 'up') otherTabs.postMessage(sessionStorage.getItem(TOKEN) ?? '');
  if (data && state === 'locked') void tryToken(data);
});

/** Takes a token, or the link that holds one. Resolves to the problem, if there is one. */
export async function tryToken(pasted: string): Promise<string | undefined> {
  const token = new URLSearchParams(pasted.trim().split('#')[1]).get('token') ?? pasted.trim();
  if (!/^[!-~]+$/.test(token)) return 'That is not a token.';
  sessionStorage.setItem(TOKEN, token);
  return ping();
}

/** Moves the link's token out of the address bar, where a screen share or a copied URL would show it. */
export function takeToken(): void {
  if (!location.hash.startsWith('#token=')) return;
  void tryToken(location.hash);
  history.replaceState(null, '', '#/');
}
