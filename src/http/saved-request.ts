/** What the ledger keeps of a request, for checks and people. No query: it may hold credentials. */
export interface SavedRequest {
  method: string;
  path: string;
}

export function isSavedRequest(saved: unknown): saved is SavedRequest {
  return Object.keys(saved ?? {}).join() === 'method,path';
}
