-- Begins every script but open. KEYS[1] is the store's hash, and ARGV[1] the
-- birth that the caller found there when it opened the store.
local call, sub = redis.call, string.sub
local store = KEYS[1]
local identity = call('HMGET', store, 'birth', 'token')
if identity[1] ~= ARGV[1] then
  return redis.error_reply('STORELOST the store is not the one that was opened')
end

-- The layout is drawn in record.go.
local BEGUN, BEGUN_AGAIN, DONE, PARTIAL, DISCARDED = 'b', 'a', 'd', 'p', 'x'
local ORIGIN, TIME, TAIL = 10, 42, 62

local function state_of(record) return sub(record, 1, 1) end
local function token_of(record) return (struct.unpack('>i8', record, 2)) end
local function time_of(record) return (struct.unpack('>i8', record, TIME)) end
local function written_at(record) return math.floor(token_of(record) / 1000) end

local function is_open(record)
  local state = state_of(record)
  return state == BEGUN or state == BEGUN_AGAIN
end

local function owner_of(record) return sub(record, TAIL) end

-- locks begins the key of every lock. That key is not among KEYS, but has their hash tag.
local function is_locked(record, locks) return is_open(record) and call('EXISTS', locks .. owner_of(record)) == 1 end

local function microseconds()
  local now = call('TIME')
  return now[1] * 1000000 + now[2]
end

-- WAIT and WAITAOF cover only what came before the connection's own last write.
-- A script that merely finds another's marker, or its own from a try whose reply
-- was lost, must write something too, or it would vouch for an unsynced marker.
local function write_something() call('HINCRBY', store, 'writes', 1) end
