-- For each run: binds the ids that are free to the run's lock, and sets that as
-- redsync's SET NX would.
--
-- KEYS: store, horizons, and for each run: its lock, and each id's record.
-- ARGV: birth, what begins a lock's key, lease in milliseconds, and for each run:
--       owner, the number of ids, and each id's origin followed by its scope.
-- Returns for each id one of:
--   a token     the id is the owner's; negated if an earlier attempt has begun
--   0           another owner has it, or it came earlier in this call
--   nil         the message is not newer than its scope's horizon
--   the record  the id is settled, or bound to other content
-- A second run gives the same token.
local locks, lease = ARGV[2], ARGV[3]
local pack = struct.pack
local OPEN = '>c1i8c' .. TAIL - ORIGIN .. 'c0'
local horizons = call('EXISTS', KEYS[2]) == 1 and {}

-- The clock keeps tokens rising where a failover has lost the counter's last steps.
local token = math.max(tonumber(identity[2]) or 0, microseconds())

local function expired(origin)
  local scope = sub(origin, TAIL - ORIGIN + 1)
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
  -- The same id may have come earlier in this call.
  if time > time_of(call('GETRANGE', key, 0, TAIL - 2)) then call('SETRANGE', key, TIME - 1, pack('>i8', time)) end
end

-- Returns record with the time of the one that it replaces, if that is later.
local function keeping_time(record, old)
  if time_of(old) <= time_of(record) then return record end
  return sub(record, 1, TIME - 1) .. sub(old, TIME, TIME + 7) .. sub(record, TIME + 8)
end

local function claim_known(key, record, origin, owner)
  if not is_open(record) or sub(record, ORIGIN, TIME - 1) ~= sub(origin, 1, TIME - ORIGIN) then
    note_time(key, record, origin)
    return record
  elseif owner_of(record) == owner then
    return state_of(record) == BEGUN and token_of(record) or -token_of(record)
  elseif is_locked(record, locks) then
    return 0
  end
  token = token + 1
  call('SET', key, keeping_time(pack(OPEN, BEGUN_AGAIN, token, origin, owner), call('GET', key)))
  return -token
end

local found = call('MGET', unpack(KEYS, 3))
local replies, granted, begun, size = {}, {}, {}, 0
local lock, at, n = 3, 4, 0
while lock <= #KEYS do
  local owner, count, needed = ARGV[at], tonumber(ARGV[at + 1]), false
  for i = 1, count do
    local key, record, origin, reply = KEYS[lock + i], found[lock + i - 2], ARGV[at + 1 + i], false
    if granted[key] then
      reply = 0
    elseif record then
      reply = claim_known(key, record, origin, owner)
      granted[key] = reply ~= 0 and reply ~= record
      needed = needed or granted[key]
    elseif not (horizons and expired(origin)) then
      token, size = token + 1, size + 2
      begun[size - 1], begun[size] = key, pack(OPEN, BEGUN, token, origin, owner)
      reply, granted[key], needed = token, true, true
    end
    n = n + 1
    replies[n] = reply
  end
  if needed then call('SET', KEYS[lock], owner, 'NX', 'PX', lease) end
  lock, at = lock + count + 1, at + count + 2
end
if size > 0 then call('MSET', unpack(begun)) end
-- This is also the write that write_something would make.
call('HSET', store, 'token', string.format('%d', token))
return replies
