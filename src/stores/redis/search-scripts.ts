/** Finding records in one shard. Each script replies with records that lack their results, and one further value. */
import { type Script, script } from './client.js';
import { DONE, ENTRY_BYTES, GROUPS, PRELUDE } from './layout.js';

const SEARCH = `${PRELUDE}
local limit, count = tonumber(ARGV[1]), 0
local function list(id, record)
  give(id, sub(record, 1, endOfNotes(record)) .. '\\0')
  count = count + 1
end`;

/**
 * A page, and where the next one starts, if there may be one. Ties share a page. It starts at ARGV[3], if given, and
 * takes in the sleepers that wake within ARGV[2] ms.
 * Releases that had no `asleep` set leave an id there when they settle its record, so such ids are dropped here.
 */
function unsettledWith(sleepers: 'asleep' | 'waking'): Script {
  return script(`${SEARCH}
local horizon = now + ARGV[2]
local sets, from, last = { unsettled, ${sleepers} }, '(' .. (ARGV[3] or '-inf'), horizon
for _, set in ipairs(sets) do
  last = call('ZRANGEBYSCORE', set, from, last, 'WITHSCORES', 'LIMIT', limit - 1, 1)[2] or last
end
for _, set in ipairs(sets) do
  for _, id in ipairs(call('ZRANGEBYSCORE', set, from, last)) do
    local record = call('HGET', records, id)
    if record and string.byte(record, 21) ~= ${DONE} then list(id, record) else call('ZREM', set, id) end
  end
end
return { table.concat(reply), last == horizon and '' or last }`);
}

export const UNSETTLED = unsettledWith('asleep');
/** Leaves out the sleeping records whose time has not come. */
export const AWAKE = unsettledWith('waking');

/** A page of all records. It fetches few at a time, since they come with their results. */
export const ALL = script(`${SEARCH}
local cursor = ARGV[2] or '0'
repeat
  local found
  cursor, found = unpack(call('HSCAN', records, cursor, 'COUNT', 10))
  for at = 1, #found, 2 do list(found[at], found[at + 1]) end
until cursor == '0' or count >= limit
return { table.concat(reply), cursor == '0' and '' or cursor }`);

/** Records chosen at random, and how many the shard has. */
export const SAMPLE = script(`${SEARCH}
for _, id in ipairs(call('HRANDFIELD', records, limit)) do list(id, call('HGET', records, id)) end
return { table.concat(reply), call('HLEN', records) }`);

/**
 * Expired records, and 1 if the call only got as far as dropping outdated entries and should be repeated. An entry stays
 * until its record has gone, so a sweep that dies loses none.
 */
export const EXPIRED = script(`${SEARCH}${GROUPS}
if earliestIn(call('GET', filling) or '') <= now then file(call('GETDEL', filling)) end
local groups, listed = call('ZRANGEBYSCORE', due, 0, now, 'LIMIT', 0, limit), {}
for _, group in ipairs(groups) do
  if count == limit then break end
  local kept = {}
  for at = 1, #group, ${ENTRY_BYTES} do
    local id, dueAt = unpackBytes('>c16I7', group, at)
    local keep = dueAt > now or count == limit
    local record = not keep and not listed[id] and call('HGET', records, id)
    if record and string.byte(record, 21) == ${DONE} and unpackBytes('>I7', record, 28) == dueAt then
      keep, listed[id] = true, true
      list(id, record)
    end
    if keep then kept[#kept + 1] = sub(group, at, at + ${ENTRY_BYTES - 1}) end
  end
  if #kept * ${ENTRY_BYTES} < #group then
    call('ZREM', due, group)
    file(table.concat(kept))
  end
end
return { table.concat(reply), count < limit and #groups == limit and 1 or 0 }`);
