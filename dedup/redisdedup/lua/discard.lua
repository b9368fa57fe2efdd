-- KEYS: store, record. ARGV: birth, and what begins a lock's key.
-- Returns why the id cannot be discarded, or nothing.
local record = call('GET', KEYS[2])
if not record then return {'no attempt at it is known'} end
if state_of(record) == DONE then return {'it was applied'} end
if is_locked(record, ARGV[2]) then return {'a worker holds its lock'} end
-- A new date gives the discarded id the whole of its retention.
call('SET', KEYS[2], struct.pack('>c1i8c0', DISCARDED, microseconds(), sub(record, ORIGIN, TAIL - 1)))
return {}
