/**
 * The keys of a shard, which are a stored format, and the Lua that scripts share. No key has a TTL, since only a
 * done record may expire, and only with its steps.
 *
 * - `records` is a hash by id. A record is its token (16 bytes), revision (4), state (1), update time (6), due time
 *   (7, 0 for never), creation time (6), name (2 of length, and its text) and content.
 * - `unsettled` is a sorted set of the ids that are not done, by the negated time at which they joined it.
 * - `asleep` has, in the same way, those of them that are not due for over a minute. They are left out of
 *   `unsettled`, so that a search for due work need not read them. `waking` has the same ids, by due time.
 * - `due` is a sorted set of groups, by their earliest time. A group has an entry for each of many done records: its
 *   id and due time. That is 23 bytes, where a member of its own would take over 100. An entry is out of date unless
 *   its record is still done and due then.
 * - `filling` is the group that is not yet full.
 *
 * A server with replicas also has `records:replicas` and `records:confirmed`, which hold no record.
 */
export const SHARD_KEYS = ['records', 'unsettled', 'due', 'filling', 'asleep', 'waking'];
/** The keys of one shard. */
export type Shard = string[];
export const ASLEEP_AFTER_MS = 60_000;
export const ENTRY_BYTES = 23;
export const GROUP_BYTES = 64 * ENTRY_BYTES;
/** A state, or a type of write, is its first letter. */
export const [DONE, RUNNING, UNKNOWN, INSERT, REMOVE] = Array.from('druir', (letter) => letter.charCodeAt(0));

/** A reply is the time, and then each record after its id and its length. */
export const PRELUDE = `
local ${SHARD_KEYS.join()} = unpack(KEYS)
local call, pack, unpackBytes, sub = redis.call, struct.pack, struct.unpack, string.sub
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local reply = { pack('>I6', now) }
local function give(id, record)
  reply[#reply + 1] = pack('>c16I4', id, #record)
  reply[#reply + 1] = record
end
local function endOfNotes(record)
  local nameEnd = 42 + unpackBytes('>I2', record, 41)
  return nameEnd + 4 + unpackBytes('>I4', record, nameEnd + 1)
end`;

/** Call `file` only after a deletion: once a script has written, even a full Redis lets it go on writing. */
export const GROUPS = `
local function earliestIn(group)
  local earliest = math.huge
  for at = 17, #group, ${ENTRY_BYTES} do earliest = math.min(earliest, (unpackBytes('>I7', group, at))) end
  return earliest
end
local function file(group)
  if #group > 0 then call('ZADD', due, earliestIn(group), group) end
end`;
