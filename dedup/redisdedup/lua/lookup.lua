-- KEYS: store, horizons, and each id's record. ARGV: birth, and each id's scope.
-- Returns for each id its record without the tail, or else its scope's horizon or nil.
local replies = {}
for i = 1, #KEYS - 2 do
  local record = call('GETRANGE', KEYS[i + 2], 0, TAIL - 2)
  replies[i] = record ~= '' and record or tonumber(call('HGET', KEYS[2], ARGV[i + 1])) or false
end
return replies
