-- Removes the consumers of the stream KEYS[1] and the group ARGV[1] that have nothing pending and have been idle for
-- ARGV[2] ms, except those named after that. In a script, none can get an entry between the check and its removal.
local kept, removed = {}, 0
for i = 3, #ARGV do kept[ARGV[i]] = true end
for _, list in ipairs(redis.call('XINFO', 'CONSUMERS', KEYS[1], ARGV[1])) do
  local consumer = {}
  for i = 1, #list, 2 do consumer[list[i]] = list[i + 1] end
  if consumer.pending == 0 and consumer.idle >= tonumber(ARGV[2]) and not kept[consumer.name] then
    redis.call('XGROUP', 'DELCONSUMER', KEYS[1], ARGV[1], consumer.name)
    removed = removed + 1
  end
end
return removed
