/** Finding records in one shard. Each script replies with records that lack their results, and one further value. */
import { script } from './client.js';
import { DONE, ENTRY_BYTES, GROUPS, PRELUDE } from './layout.js';

const SEARCH = `${PRELUDE}
local limit, count = tonumber(ARGV[1]), 0
local function list(id, record)
  local nameEnd = 42 + unpackBytes('>I2', record, 41)
  give(id, sub(record, 1, nameEnd + 4 + unpackBytes('>I4', record, nameEnd + 1)) .. '\\0')
  count = count + 1
end`;

/** A page that starts at ARGV[2], if given, and where the next one starts, if there may be one. Ties share a page. */
export const UNSETTLED = script(`${SEARCH}
local from = '(' .. (ARGV[2] or '-inf')
local found = call('ZRANGEBYSCORE', unsettled, from, 0, 'WITHSCORES', 'LIMIT', 0, limit)
local last = #found == 2 * limit and found[#found] or ''
if last ~= '' then found = call('ZRANGEBYSCORE', unsettled, from, last, 'WITHSCORES') end
for at = 1, #found, 2 do list(found[at], call('HGET', records, found[at])) end
return { table.concat(reply), last }`);

/** The same for all records. It fetches few at a time, since they come with their results. */
export const ALL = script(`${SEARCH}
local cursor = ARGV[2] or '0'
repeat
  local found
  cursor, found = unpack(call('HSCAN', records, cursor, 'COUNT', 10))
  for at = 1, #found, 2 do list(found[at], found[at + 1]) end
until cursor == '0' or count >= limit
return { table.concat(reply), cursor == '0' and '' or cursor }`);

/** And how many there are. */
export const SAMPLE = script(`${SEARCH}
for _, id in ipairs(call('HRANDFIELD', records, limit)) do list(id, call('HGET', records, id)) end
return { table.concat(reply), call('HLEN', records) }`);

/**
 * And 1 if it should be asked again, since dropping entries that were out of date took up the call. An entry stays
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
