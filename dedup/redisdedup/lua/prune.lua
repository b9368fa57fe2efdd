-- Deletes those of the given records that are due, and raises their scopes' horizons.
--
-- KEYS: store, horizons, and each id's record.
-- ARGV: birth, retention in milliseconds, what begins a lock's key, and each id's scope.
-- Returns the number deleted.
--
-- A copy may be sent up to one retention after the first, so that is how far the
-- horizon must lie beyond a deleted record. Waiting for two retentions keeps the
-- horizon one behind the present.
local retention = tonumber(ARGV[2])
local due = microseconds() / 1000 - 2 * retention
local deleted = 0
for i = 1, #KEYS - 2 do
  local key, scope = KEYS[i + 2], ARGV[i + 3]
  local record = call('GETRANGE', key, 0, TAIL - 2)
  if #record == TAIL - 1 and state_of(record) ~= PARTIAL then
    local written, sent = written_at(record), time_of(record)
    if math.max(written, sent) < due and not (is_open(record) and is_locked(call('GET', key), ARGV[3])) then
      local horizon = (sent > 0 and sent or written) + retention
      if horizon > (tonumber(call('HGET', KEYS[2], scope)) or 0) then
        call('HSET', KEYS[2], scope, string.format('%d', horizon))
      end
      deleted = deleted + call('UNLINK', key)
    end
  end
end
return {deleted}
