/** Reading and writing records, with a few commands for a whole batch. Each script works on one shard. */
import { script } from './client.js';
import { DONE, GROUP_BYTES, GROUPS, INSERT, PRELUDE, REMOVE } from './layout.js';

/** ARGV[2] starts with as many ids as ARGV[1] says. */
const FETCH = `${PRELUDE}
local ids, given = { false }, ARGV[2]
for n = 1, ARGV[1] do ids[n] = sub(given, 16 * n - 15, 16 * n) end
local found = call('HMGET', records, unpack(ids))`;

export const READ = script(`${FETCH}
for n, id in ipairs(ids) do
  if found[n] then give(id, found[n]) end
end
return table.concat(reply)`);

/** Replies with the writes that did not apply: the record in the way, or an empty one. With 0 if all applied. */
export const WRITE = script(`${FETCH}
local at, created = 16 * #ids + 1, reply[1]
local sets, joining, entries, leaving, removes = { false, false }, { false, false }, { false, false }, { false }, {}
local setCount, joinCount, entryCount, leaveCount = 0, 0, 0, 0
-- Neighbours mostly share these.
local lastDueIn, dueAt, times, score
for n = 1, #ids do
  local id, old, start = ids[n], found[n], at
  local kind, size, revision, state, dueIn, ifToken = unpackBytes('>BI4I4Bdc16', given, start)
  at = start + size
  local allowed, wasUnsettled = not old and kind == ${INSERT}, false
  if old and kind ~= ${INSERT} then
    local oldToken, oldRevision, oldState = unpackBytes('>c16I4B', old)
    allowed, wasUnsettled = oldToken == ifToken and oldRevision < revision, oldState ~= ${DONE}
  end

  if not allowed then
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
      sets[setCount + 2] = sub(given, start + 34, start + 54) .. times .. fixed .. sub(given, start + 55, at - 1)
      setCount = setCount + 2
      if state == ${DONE} and dueIn >= 0 then
        entries[entryCount + 1], entries[entryCount + 2], entryCount = id, dueAt, entryCount + 2
      end
    end
    -- An unsettled record keeps its place, so that a search does not lose it to a renewal.
    local isUnsettled = kind ~= ${REMOVE} and state ~= ${DONE}
    if isUnsettled and not wasUnsettled then
      score = score or string.format('%d', -now)
      joining[joinCount + 1], joining[joinCount + 2], joinCount = score, id, joinCount + 2
    elseif wasUnsettled and not isUnsettled then
      leaving[leaveCount + 1], leaveCount = id, leaveCount + 1
    end
  end
end
if #removes > 0 then call('HDEL', records, unpack(removes)) end
if setCount > 0 then call('HSET', records, unpack(sets)) end
if leaveCount > 0 then call('ZREM', unsettled, unpack(leaving)) end
if joinCount > 0 then call('ZADD', unsettled, unpack(joining)) end
if entryCount > 0 and call('APPEND', filling, table.concat(entries)) >= ${GROUP_BYTES} then ${GROUPS}
  file(call('GETDEL', filling))
end
return #reply > 1 and table.concat(reply) or 0`);
