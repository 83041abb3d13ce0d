/**
 * The processes that use a store, and the recovery that they are waiting out, if any. It is a document in the store
 * itself, and a stored format. Pure: each function returns its argument if there is nothing to change.
 */

export const ROSTER = { kind: 'retrysafe:roster', key: 'roster' };

export interface Member {
  id: string;
  leaseMs: number;
}

export interface Roster {
  /** Of the server on which the last recovery began, or the first member joined. */
  history: string;
  members: Member[];
  recovery?: {
    /** On the store's clock. */
    since: number;
    /** The members that have yet to heal. */
    awaited: string[];
  };
}

/** What a process has found on the store's server. */
export interface ServerFinding {
  self: Member;
  history: string;
  /** The server is another than this process last used, or one that may have lost writes in a restart. */
  hasMoved: boolean;
  /** The store lacks a mark that it had confirmed. */
  hasLost: boolean;
  /** The members as this process last saw them. The store may have lost their joining. */
  known: Member[];
}

export function needsRecovery(
  roster: Roster | undefined,
  { self, history, hasMoved, hasLost }: ServerFinding,
): boolean {
  if (!roster) return hasMoved || hasLost;
  if (roster.history !== history) return true;
  if (roster.recovery) return false;
  // A process that has moved and is no longer a member has come too late: the others have stopped waiting for it.
  return hasMoved ? isMember(roster, self.id) : hasLost;
}

export function withRecovery(roster: Roster | undefined, finding: ServerFinding, now: number): Roster {
  if (roster && !needsRecovery(roster, finding)) return roster;
  const all = [...finding.known, ...(roster?.members ?? [])];
  const members = [...new Map(all.map((member) => [member.id, member])).values()];
  return {
    history: finding.history,
    members,
    recovery: { since: now, awaited: members.map(({ id }) => id) },
  };
}

/** For a process that has nothing left to heal. */
export function withMember(given: Roster | undefined, self: Member, history: string): Roster {
  const roster = given ?? { history, members: [] };
  if (isMember(roster, self.id) && !roster.recovery?.awaited.includes(self.id)) return roster;
  const others = without(roster, [self.id]);
  return { ...others, members: [...others.members, self] };
}

export function without(roster: Roster, ids: string[]): Roster {
  if (!ids.some((id) => isMember(roster, id))) return roster;
  const { history, members, recovery } = roster;
  return {
    history,
    members: members.filter(({ id }) => !ids.includes(id)),
    recovery: recovery && { ...recovery, awaited: recovery.awaited.filter((id) => !ids.includes(id)) },
  };
}

/**
 * Ends the recovery if nobody is left to wait for. No process could renew its lease while the store was away, so each
 * lease counts from the start of the recovery. `minMs` lets a process come forward whose joining was lost, and `gone`
 * are members that had been silent long before.
 */
export function withoutRecovery(roster: Roster, now: number, minMs: number, gone: string[]): Roster {
  if (!roster.recovery) return roster;
  const { since, awaited } = roster.recovery;
  // If the store's clock has been set back, the wait must still end.
  const waitedMs = Math.abs(now - since);
  const mayCome = roster.members.some(
    ({ id, leaseMs }) => awaited.includes(id) && !gone.includes(id) && waitedMs < leaseMs,
  );
  return mayCome || waitedMs < minMs ? roster : { ...without(roster, awaited), recovery: undefined };
}

export function isMember({ members }: Roster, id: string): boolean {
  return members.some((member) => member.id === id);
}
