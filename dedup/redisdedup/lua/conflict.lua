-- Keeps a conflict, unless the same content has been seen under the id.
-- KEYS: store, conflicts, conflicts-seen. ARGV: birth, digest, conflict.
if call('SADD', KEYS[3], ARGV[2]) == 1 then call('XADD', KEYS[2], '*', 'conflict', ARGV[3]) end
write_something()
return {}
