/** Reading and writing records, with a few commands for a whole batch. Each script works on one shard. */
import { CHANGED, script } from './client.js';
import { POSTPONEMENT_BYTES } from './encoding.js';
import {
  ASLEEP_AFTER_MS,
  DONE,
  GROUP_BYTES,
  GROUPS,
  INSERT,
  PRELUDE,
  REMOVE,
  RUNNING,
  UNKNOWN,
} from './layout.js';

/** Records are fetched this many at a time, so that the server never holds more large results than that. */
const FETCHED_AT_ONCE = 32;

/** ARGV[4], unless it is empty, is the replication id of the primary that the call is meant for. */
const ON_OUR_SERVER = `
if ARGV[4] ~= '' then
  local server = call('INFO', 'replication')
  if not (string.find(server, 'role:master', 1, true) and string.find(server, 'master_replid:' .. ARGV[4], 1, true)) then
    return redis.error_reply('${CHANGED} This is another server.')
  end
end`;

/**
 * ARGV[2] starts with as many ids as ARGV[1] says. A result of more than ARGV[3] bytes, if that is a number, is replaced
 * by a 2 and its length.
 */
const FETCH = `${PRELUDE}${ON_OUR_SERVER}
local ids, found, given, max = { false }, { false }, ARGV[2], tonumber(ARGV[3]) or math.huge
for n = 1, ARGV[1] do ids[n] = sub(given, 16 * n - 15, 16 * n) end
for first = 1, #ids, ${FETCHED_AT_ONCE} do
  local some = call('HMGET', records, unpack(ids, first, math.min(#ids, first + ${FETCHED_AT_ONCE - 1})))
  for n = 1, #some do
    local record = some[n]
    if record and #record > max then
      local notesEnd = endOfNotes(record)
      local size = #record - notesEnd - 1
      if size > max then record = sub(record, 1, notesEnd) .. pack('>BI4', 2, size) end
    end
    found[first + n - 1] = record
  end
end`;

/** Puts an id in the set `to`, or in none, and keeps its place in the order. */
const MOVE = `
local function move(id, to, dueAt)
  local place = call('ZSCORE', unsettled, id) or call('ZSCORE', asleep, id) or -now
  for _, set in ipairs({ unsettled, asleep, waking }) do call('ZREM', set, id) end
  if to then call('ZADD', to, place, id) end
  if to == asleep then call('ZADD', waking, dueAt, id) end
end`;

export const READ = script(`${FETCH}
for n, id in ipairs(ids) do
  if found[n] then give(id, found[n]) end
end
return table.concat(reply)`);

/** Replies with the writes that did not apply: the record in the way, or an empty one. With 0 if all applied. */
export const WRITE = script(`${FETCH}
local at, created = 16 * #ids + 1, reply[1]
local sets, joining, entries, leaving, removes = { false, false }, { false, false }, { false, false }, { false }, {}
local setCount, joinCount, entryCount, leaveCount, moves = 0, 0, 0, 0, {}
-- Neighbours mostly share these.
local lastDueIn, dueAt, times, score
local hasInsert, applied = false, {}
for n = 1, #ids do
  local id, old, start = ids[n], found[n], at
  local kind, size, revision, state, dueIn, ifToken, follows = unpackBytes('>BI4I4Bdc16I2', given, start)
  at = start + size
  local allowed, wasUnsettled, wasAsleep = not old and kind == ${INSERT}, false, false
  if old and kind ~= ${INSERT} then
    local oldToken, oldRevision, oldState, oldTime, oldDueAt = unpackBytes('>c16I4BI6I7', old)
    allowed, wasUnsettled = oldToken == ifToken and oldRevision < revision, oldState ~= ${DONE}
    wasAsleep = oldState == ${RUNNING} and oldDueAt - oldTime > ${ASLEEP_AFTER_MS} or oldState == ${UNKNOWN} and oldDueAt > 0
  end
  applied[n] = allowed and (follows == 0 or applied[follows] or false)

  if not applied[n] then
    give(id, old or '')
  else
    if kind == ${REMOVE} then
      removes[#removes + 1] = id
    else
      if dueIn ~= lastDueIn then
        lastDueIn, dueAt = dueIn, pack('>I7', dueIn < 0 and 0 or now + dueIn)
        times = reply[1] .. dueAt
      end
      local fixed = old and sub(old, 35, 42 + unpackBytes('>I2', old, 41)) or created
      sets[setCount + 1] = id
      sets[setCount + 2] = sub(given, start + 36, start + 56) .. times .. fixed .. sub(given, start + 57, at - 1)
      setCount, hasInsert = setCount + 2, hasInsert or not old
      if state == ${DONE} and dueIn >= 0 then
        entries[entryCount + 1], entries[entryCount + 2], entryCount = id, dueAt, entryCount + 2
      end
    end
    -- An unsettled record keeps its place, so that a search does not lose it to a renewal.
    local isUnsettled = kind ~= ${REMOVE} and state ~= ${DONE}
    local isAsleep = isUnsettled and dueIn > ${ASLEEP_AFTER_MS}
    if isAsleep or wasAsleep then
      moves[id] = { to = isAsleep and asleep or isUnsettled and unsettled, dueAt = now + dueIn }
    elseif isUnsettled and not wasUnsettled then
      score = score or string.format('%d', -now)
      joining[joinCount + 1], joining[joinCount + 2], joinCount = score, id, joinCount + 2
    elseif wasUnsettled and not isUnsettled then
      leaving[leaveCount + 1], leaveCount = id, leaveCount + 1
    end
  end
end
-- After a deletion even a full Redis lets a script write. A recovery must be able to end there, or no sweep could run.
if #removes > 0 or setCount > 0 and not hasInsert then call('HDEL', records, '', unpack(removes)) end
if setCount > 0 then call('HSET', records, unpack(sets)) end
if leaveCount > 0 then call('ZREM', unsettled, unpack(leaving)) end
if joinCount > 0 then call('ZADD', unsettled, unpack(joining)) end
if next(moves) then ${MOVE}
  for id, where in pairs(moves) do move(id, where.to, where.dueAt) end
end
if entryCount > 0 and call('APPEND', filling, table.concat(entries)) >= ${GROUP_BYTES} then ${GROUPS}
  file(call('GETDEL', filling))
end
return #reply > 1 and table.concat(reply) or 0`);

/** ARGV[2] has an id, a token, a revision and a delay for each. Replies with an empty record for each that did not apply. */
export const POSTPONE = script(`${PRELUDE}${ON_OUR_SERVER}${MOVE}
for at = 1, #ARGV[2], ${POSTPONEMENT_BYTES} do
  local id, version, dueIn = unpackBytes('>c16c20d', ARGV[2], at)
  local old = call('HGET', records, id)
  local oldVersion, state, since, dueAt
  if old then oldVersion, state, since, dueAt = unpackBytes('>c20BI6I7', old) end
  if oldVersion == version and state ~= ${DONE} and dueAt <= now then
    if state == ${RUNNING} then since = dueAt end
    call('HSET', records, id, version .. pack('>BI6I7', ${UNKNOWN}, since, now + dueIn) .. sub(old, 35))
    move(id, dueIn > ${ASLEEP_AFTER_MS} and asleep or unsettled, now + dueIn)
  else
    give(id, '')
  end
end
return table.concat(reply)`);
