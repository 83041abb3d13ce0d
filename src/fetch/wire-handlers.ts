/** Wrappers for undici's two handler interfaces, which tell a listener what happens. Node's `fetch` uses one or the other. */
import type { Dispatcher } from 'undici';

export type DispatchHandler = Dispatcher.DispatchHandler;
export type Abort = (reason: Error) => void;
export type ResponseHeaders = Record<string, string | string[] | undefined>;

export interface WireListener {
  /** The first byte is about to be written. False if the listener has aborted the request. */
  onStart(abort: Abort): boolean;
  onHead(status: number, headers: ResponseHeaders | Uint8Array[]): void;
  /** Returns true to keep receiving, though nobody reads the body yet. */
  onBytes(count: number): boolean;
  onEnd(error?: Error): void;
}

/** The interface up to undici 7. */
export function tapCallbacks(handler: DispatchHandler, listener: WireListener): DispatchHandler {
  return {
    onConnect(abort) {
      if (listener.onStart(abort)) handler.onConnect?.(abort);
    },
    onResponseStarted: () => handler.onResponseStarted?.(),
    onHeaders(status, headers, resume, statusText) {
      listener.onHead(status, headers);
      return handler.onHeaders?.(status, headers, resume, statusText) ?? true;
    },
    onData(chunk) {
      const wanted = handler.onData?.(chunk) ?? true;
      return listener.onBytes(chunk.length) || wanted;
    },
    onComplete(trailers) {
      handler.onComplete?.(trailers);
      listener.onEnd();
    },
    onError(error) {
      handler.onError?.(error);
      listener.onEnd(error);
    },
  };
}

/** The interface from undici 8. */
export function tapController(handler: DispatchHandler, listener: WireListener): DispatchHandler {
  return {
    onRequestStart(controller, context) {
      if (listener.onStart((reason) => controller.abort(reason)))
        handler.onRequestStart?.(controller, context);
    },
    onResponseStarted: () => handler.onResponseStarted?.(),
    onResponseStart(controller, status, headers, statusText) {
      listener.onHead(status, headers);
      handler.onResponseStart?.(controller, status, headers, statusText);
    },
    onResponseData(controller, chunk) {
      handler.onResponseData?.(controller, chunk);
      if (listener.onBytes(chunk.length)) controller.resume();
    },
    onResponseEnd(controller, trailers) {
      handler.onResponseEnd?.(controller, trailers);
      listener.onEnd();
    },
    onResponseError(controller, error) {
      handler.onResponseError?.(controller, error);
      listener.onEnd(error);
    },
  };
}

/** The headers of a response that `fetch` will not show. The first of a repeated name stands. */
export function headersOf(headers: ResponseHeaders | Uint8Array[]): Map<string, string> {
  const map = new Map<string, string>();
  if (Array.isArray(headers)) {
    for (let at = headers.length - 2; at >= 0; at -= 2)
      map.set(String(headers[at]).toLowerCase(), String(headers[at + 1]));
  } else {
    for (const [name, value] of Object.entries(headers))
      map.set(name, String(Array.isArray(value) ? value[0] : value));
  }
  return map;
}
