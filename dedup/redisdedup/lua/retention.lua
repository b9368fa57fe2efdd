-- Records the retention. KEYS: store. ARGV: birth, and milliseconds, or 0 for none.
call('HSET', store, 'retention', ARGV[2])
return {}
