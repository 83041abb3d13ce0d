/**
 * A shard is two keys: a hash of records by id, and a sorted set that finds them. No key has a TTL, since only a
 * done record may expire, and only with its steps. Each script works on one shard, with a few commands for a whole batch.
 *
 * A record is a stored format: its token (16 bytes), revision (4), state (1), update time (6), due time (7, 0 for
 * never), creation time (6), name (2 of length, and its text) and content.
 */
import { script } from './client.js';

/** Unsettled records score below zero, done ones their due time, and those kept forever from here up. */
const FOREVER = 2 ** 52;

/** A reply is the time, and then each record after its id and its length. */
const PRELUDE = `
local pack, unpackBytes, sub = struct.pack, struct.unpack, string.sub
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local reply = { pack('>I6', now) }
local function give(id, record)
  reply[#reply + 1] = pack('>c16I4', id, #record)
  reply[#reply + 1] = record
end`;

const WITHOUT_RESULTS = `${PRELUDE}
local function giveWithoutResult(id, record)
  local nameEnd = 42 + unpackBytes('>I2', record, 41)
  give(id, sub(record, 1, nameEnd + 4 + unpackBytes('>I4', record, nameEnd + 1)) .. '\\0')
end`;

/** ARGV[2] starts with as many ids as ARGV[1] says. */
const FETCH = `${PRELUDE}
local ids, given = { false }, ARGV[2]
for n = 1, ARGV[1] do ids[n] = sub(given, 16 * n - 15, 16 * n) end
local found = redis.call('HMGET', KEYS[1], unpack(ids))`;

export const READ = script(`${FETCH}
for n, id in ipairs(ids) do
  if found[n] then give(id, found[n]) end
end
return table.concat(reply)`);

/** Replies with the writes that did not apply: the record in the way, or an empty one. With 0 if all applied. */
export const WRITE = script(`${FETCH}
local INSERT, REMOVE, DONE = string.byte('ird', 1, 3)
local writes, at, created = given, 16 * #ids + 1, reply[1]
local sets, scores, removes, setCount, scoreCount = { false, false }, { false, false }, {}, 0, 0
-- Neighbours mostly share these.
local lastDueIn, lastState, times, score
for n, id in ipairs(ids) do
  local old, start = found[n], at
  local kind, size, revision, state, dueIn = unpackBytes('>BI4I4Bd', writes, start)
  at = start + size
  local allowed = not old
  if kind ~= INSERT then
    allowed = old and sub(old, 1, 16) == sub(writes, start + 18, start + 33) and unpackBytes('>I4', old, 17) < revision
  end

  if not allowed then
    give(id, old or '')
  elseif kind == REMOVE then
    removes[#removes + 1] = id
  else
    if dueIn ~= lastDueIn or state ~= lastState then
      lastDueIn, lastState = dueIn, state
      times = pack('>I6I7', now, dueIn < 0 and 0 or now + dueIn)
      score = string.format('%d', state == DONE and now + (dueIn < 0 and ${FOREVER} or dueIn) or -now)
    end
    local fixed = old and sub(old, 35, 42 + unpackBytes('>I2', old, 41)) or created
    sets[setCount + 1] = id
    sets[setCount + 2] = sub(writes, start + 34, start + 54) .. times .. fixed .. sub(writes, start + 55, at - 1)
    setCount = setCount + 2
    -- An unsettled record keeps its place, so that a search does not lose it to a renewal.
    if state == DONE or not old or string.byte(old, 21) == DONE then
      scores[scoreCount + 1] = score
      scores[scoreCount + 2] = id
      scoreCount = scoreCount + 2
    end
  end
end
if #removes > 0 then
  redis.call('HDEL', KEYS[1], unpack(removes))
  redis.call('ZREM', KEYS[2], unpack(removes))
end
if setCount > 0 then redis.call('HSET', KEYS[1], unpack(sets)) end
if scoreCount > 0 then redis.call('ZADD', KEYS[2], unpack(scores)) end
return #reply > 1 and table.concat(reply) or 0`);

/**
 * Up to ARGV[3] records that score above ARGV[1], to ARGV[2] at most, and the last score if there may be more. With
 * ARGV[4], also those that tie with the last, so that the next page can start above it.
 */
export const RANGE = script(`${WITHOUT_RESULTS}
local from, to, limit = '(' .. ARGV[1], ARGV[2] == 'now' and now or ARGV[2], tonumber(ARGV[3])
local found = redis.call('ZRANGEBYSCORE', KEYS[2], from, to, 'WITHSCORES', 'LIMIT', 0, limit)
local last = #found == 2 * limit and found[#found] or ''
if last ~= '' and ARGV[4] then found = redis.call('ZRANGEBYSCORE', KEYS[2], from, last, 'WITHSCORES') end
for at = 1, #found, 2 do giveWithoutResult(found[at], redis.call('HGET', KEYS[1], found[at])) end
return { table.concat(reply), last }`);

/** Up to ARGV[1] records, and how many there are. */
export const SAMPLE = script(`${WITHOUT_RESULTS}
for _, id in ipairs(redis.call('HRANDFIELD', KEYS[1], ARGV[1])) do giveWithoutResult(id, redis.call('HGET', KEYS[1], id)) end
return { table.concat(reply), redis.call('HLEN', KEYS[1]) }`);

/** In a script, so that it reaches the node that holds the key. `CONFIG` is often disabled where `INFO` is not. */
export const INFO = script(`
local text = ''
for _, section in ipairs({ 'memory', 'persistence', 'replication', 'cluster' }) do
  local part = redis.pcall('INFO', section)
  if type(part) == 'string' then text = text .. part end
end
return text`);

/** The value that was set first. */
export const SET_ONCE = script(`
local value = redis.call('GET', KEYS[1])
if not value then redis.call('SET', KEYS[1], ARGV[1]) end
return value or ARGV[1]`);
