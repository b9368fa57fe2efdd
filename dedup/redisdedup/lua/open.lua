-- KEYS: store. ARGV: a birth for the store if it is new, and the format.
-- Returns the store's birth, its format, and its recorded retention or nil.
redis.call('HSETNX', KEYS[1], 'birth', ARGV[1])
redis.call('HSETNX', KEYS[1], 'format', ARGV[2])
redis.call('HINCRBY', KEYS[1], 'writes', 1)
return redis.call('HMGET', KEYS[1], 'birth', 'format', 'retention')
