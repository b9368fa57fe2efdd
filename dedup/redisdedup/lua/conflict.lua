-- Keeps a conflict, unless the same content has been seen under the id, or the id has too many.
-- KEYS: store, conflicts, conflicts-seen, conflict-counts.
-- ARGV: birth, digest, conflict, the id's digest, and the most that the id may have, or 0 for no limit.
local most = tonumber(ARGV[5])
local full = most > 0 and (tonumber(call('HGET', KEYS[4], ARGV[4])) or 0) >= most
if not full and call('SADD', KEYS[3], ARGV[2]) == 1 then
  call('XADD', KEYS[2], '*', 'conflict', ARGV[3])
  call('HINCRBY', KEYS[4], ARGV[4], 1)
end
write_something()
return {}
