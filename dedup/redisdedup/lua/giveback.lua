-- Undoes claims whose handlers were never called, where the lock is still the owner's.
-- KEYS: store, each id's record, and each id's lock. ARGV: birth, and each id's owner.
local ids = (#KEYS - 1) / 2
for i = 1, ids do
  local record, lock = KEYS[i + 1], KEYS[ids + i + 1]
  if call('GET', lock) == ARGV[i + 1] then
    call('DEL', lock)
    if call('GETRANGE', record, 0, 0) == BEGUN then call('DEL', record) end
  end
end
return {}
