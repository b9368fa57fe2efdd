-- Keeps a conflict, unless the same content is kept under the id already.
-- KEYS: store, conflicts, conflicts-seen. ARGV: birth, digest, conflict.
if call('SADD', KEYS[3], ARGV[2]) == 1 then call('RPUSH', KEYS[2], ARGV[3]) end
write_something()
return {}
