-- Removes the consumers of the stream KEYS[1] and the group ARGV[1] that have nothing pending, have been idle for
-- ARGV[2] ms, and are named ARGV[3] and then a number from ARGV[4] up. In a script, none can get an entry between the
-- check and its removal.
local prefix, removed = ARGV[3], 0
for _, list in ipairs(redis.call('XINFO', 'CONSUMERS', KEYS[1], ARGV[1])) do
  local consumer = {}
  for i = 1, #list, 2 do consumer[list[i]] = list[i + 1] end
  local index = consumer.name:sub(1, #prefix) == prefix and consumer.name:match('^%d+$', #prefix + 1)
  if index and tonumber(index) >= tonumber(ARGV[4]) and consumer.pending == 0 and consumer.idle >= tonumber(ARGV[2]) then
    redis.call('XGROUP', 'DELCONSUMER', KEYS[1], ARGV[1], consumer.name)
    removed = removed + 1
  end
end
return removed
