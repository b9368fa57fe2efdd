-- For each id whose lock is still the owner's: writes the marker, runs the
-- queued commands and frees the lock.
--
-- KEYS: store, each id's record, and each id's lock.
-- ARGV: birth, the hash tag on Cluster or else '', the reserved prefix, and for
--       each id: owner, marker, the key and the first bytes of the marker that
--       must precede it or else '' twice, the number of commands, and for each
--       command its length and its words.
-- Returns for each id one of:
--   1                  done
--   0                  the marker that must precede it is gone, and nothing was written
--   {reason}           a command was refused, and nothing was written
--   the record or nil  a command failed, or the lock is not the owner's
-- A second run finds the lock gone, and the owner's token in the record.
local tag, reserved = ARGV[2], ARGV[3]

local function quoted(text) return string.format('%q', sub(text, 1, 200)) end

local function objection(first, last)
  -- A command without keys could be SELECT or FLUSHALL. PUBLISH is the one with a use here.
  if string.lower(ARGV[first]) ~= 'publish' or last ~= first + 2 then
    local keys = redis.pcall('COMMAND', 'GETKEYS', unpack(ARGV, first, last))
    if keys.err then return keys.err end
    for _, key in ipairs(keys) do
      if sub(key, 1, #reserved) == reserved then
        return 'key ' .. quoted(key) .. ' belongs to a store'
      elseif tag ~= '' and string.match(key, '{(.-)}') ~= tag then
        return 'key ' .. quoted(key) .. ' is not in the slot of the marker: on Cluster it needs the hash tag {' ..
          tag .. '}, which Guard.Key adds'
      end
    end
  end
  if not redis.acl_check_cmd(unpack(ARGV, first, last)) then return "the user's ACL forbids it" end
end

local function failure(first, last)
  local reply = redis.pcall(unpack(ARGV, first, last))
  return type(reply) == 'table' and reply.err
end

-- Calls visit for each command up to the first for which it returns a reason.
local function first_reason(visit, at, count)
  for n = 1, count do
    local last = at + ARGV[at]
    local reason = visit(at + 1, last)
    if reason then return string.format('command %d of %d, %s: %s', n, count, quoted(ARGV[at + 1]), sub(reason, 1, 1000)) end
    at = last + 1
  end
end

write_something()
local ids = (#KEYS - 1) / 2
local found = call('MGET', unpack(KEYS, 2))
local replies, markers, locks, queues, at = {}, {}, {}, {}, 4
for i = 1, ids do
  local record, holder, count = found[i], found[ids + i], tonumber(ARGV[at + 4])
  if holder ~= ARGV[at] then
    replies[i] = record
  elseif ARGV[at + 2] ~= '' and call('GETRANGE', ARGV[at + 2], 0, ORIGIN - 2) ~= ARGV[at + 3] then
    replies[i] = 0
  else
    local reason = count > 0 and first_reason(objection, at + 5, count)
    replies[i] = reason and {reason} or 1
    if not reason then
      local n, marker = #locks + 1, keeping_time(ARGV[at + 1], record)
      locks[n], markers[2 * n - 1], markers[2 * n] = KEYS[ids + i + 1], KEYS[i + 1], marker
      if count > 0 then queues[#queues + 1] = {i, marker, at + 5, count} end
    end
  end
  at = at + 5
  for _ = 1, count do at = at + ARGV[at] + 1 end
end
if #locks == 0 then return replies end

-- Markers go first, so that nothing can leave a command run and its message not done.
call('MSET', unpack(markers))
call('DEL', unpack(locks))
for _, queue in ipairs(queues) do
  local i, marker, first, count = unpack(queue)
  local reason = first_reason(failure, first, count)
  if reason then
    replies[i] = PARTIAL .. sub(marker, 2, TAIL - 1) .. reason
    call('SET', KEYS[i + 1], replies[i])
  end
end
return replies
