-- Counts the entries of the stream KEYS[1] that were removed before the group ARGV[1] read them, and returns that and
-- the group's last delivered id. It then corrects the group's entries-read, so that each loss is counted by one task.
-- It must run just before a read, since newer servers correct that number themselves, and leave no trace.
-- With ARGV[2] it writes the number even if it is right, since Redis 7.0 does not log or replicate what reads add to it.
local function named(list)
  local values = {}
  for i = 1, #list, 2 do values[list[i]] = list[i + 1] end
  return values
end

local key, group = KEYS[1], nil
for _, list in ipairs(redis.call('XINFO', 'GROUPS', key)) do
  local other = named(list)
  if other.name == ARGV[1] then group = other end
end
if not group then return {0, '0-0'} end

-- counted is false if the server does not know it, as for a new group.
local last, counted = group['last-delivered-id'], group['entries-read']
local stream = named(redis.call('XINFO', 'STREAM', key))
local passed, lost = counted, 0
if last == stream['last-generated-id'] then
  passed = stream['entries-added']
elseif #redis.call('XRANGE', key, '-', last, 'COUNT', 1) == 0 then
  passed = stream['entries-added'] - stream.length
  lost = math.max(0, passed - (counted or passed))
end
if passed and (passed ~= counted or ARGV[2] == '1') then
  redis.call('XGROUP', 'SETID', key, group.name, last, 'ENTRIESREAD', passed)
end
return {lost, last}
