-- Undoes first claims whose handlers were never called, where the id is still the owner's.
-- KEYS: store, and each id's record. ARGV: birth, owner.
for i = 2, #KEYS do
  local record = call('GET', KEYS[i])
  if record and state_of(record) == BEGUN and owner_of(record) == ARGV[2] then call('DEL', KEYS[i]) end
end
return {}
