-- Takes the lock of each id that is not settled, as redsync's SET NX would.
--
-- KEYS: store, horizons, each id's record, and each id's lock.
-- ARGV: birth, lease in milliseconds, and for each id: owner, origin, scope.
-- Returns for each id one of:
--   a token     the lock is the owner's; negated if an earlier attempt has begun
--   0           another owner has the lock
--   nil         the message is not newer than its scope's horizon
--   the record  the id is settled, or bound to other content
-- A second run gives the same token while the lock lasts.
local lease = ARGV[2]
local horizons = {}

-- The clock keeps tokens rising where a failover has lost the counter's last steps.
local token = math.max(tonumber(identity[2]) or 0, microseconds())

local function expired(origin, scope)
  if horizons[scope] == nil then horizons[scope] = tonumber(call('HGET', KEYS[2], scope)) or false end
  if not horizons[scope] then return false end
  local time, partition = struct.unpack('>i8i4', origin, TIME - ORIGIN + 1)
  -- A request of Do's has no partition. With no time either, it is never taken for a replay.
  return (partition >= 0 or time > 0) and time <= horizons[scope]
end

-- A message that is turned away stays in the log. The horizon must come to cover
-- it too, or a replay would apply it once the record is gone.
local function note_time(key, record, origin)
  local time, known = struct.unpack('>i8', origin, TIME - ORIGIN + 1), #record >= TAIL - 1 and time_of(record)
  if not known or time <= (known > 0 and known or written_at(record)) then return end
  -- The same id may have come earlier in this batch.
  if time > time_of(call('GETRANGE', key, 0, TAIL - 2)) then call('SETRANGE', key, TIME - 1, struct.pack('>i8', time)) end
end

local begun, size = {}, 0

local function claim(record, key, lock, owner, origin, scope)
  if record then
    if not is_open(state_of(record)) or sub(record, ORIGIN, TIME - 1) ~= sub(origin, 1, TIME - ORIGIN) then
      note_time(key, record, origin)
      return record
    end
  elseif expired(origin, scope) then
    return false
  end
  local holder = call('SET', lock, owner, 'NX', 'PX', lease, 'GET')
  if not holder then
    token = token + 1
    if record then
      call('SET', key, keeping_time(struct.pack('>c1i8c0', BEGUN_AGAIN, token, origin), call('GET', key)))
      return -token
    end
    begun[size + 1], begun[size + 2] = key, struct.pack('>c1i8c0', BEGUN, token, origin)
    size = size + 2
    return token
  elseif holder == owner and record then
    return state_of(record) == BEGUN and token_of(record) or -token_of(record)
  end
  return 0
end

-- An id that comes twice has a stale record the second time, but finds the lock taken.
local count = #KEYS / 2 - 1
local replies = call('MGET', unpack(KEYS, 3, count + 2))
for i = 1, count do
  replies[i] = claim(replies[i], KEYS[i + 2], KEYS[count + i + 2], ARGV[3 * i], ARGV[3 * i + 1], ARGV[3 * i + 2])
end
if size > 0 then call('MSET', unpack(begun)) end
-- This is also the write that write_something would make.
call('HSET', store, 'token', string.format('%d', token))
return replies
