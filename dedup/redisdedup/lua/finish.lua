-- For each id whose lock is still the owner's: writes the marker, runs the
-- queued commands and frees the lock.
--
-- KEYS: store, and for each id: record, lock.
-- ARGV: birth, the hash tag on Cluster or else '', the reserved prefix, and for
--       each id: owner, marker, the number of commands, and for each command its
--       length and its words.
-- Returns for each id one of:
--   1                  done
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

local function finish(key, lock, owner, marker, at, count)
  if call('GET', lock) ~= owner then return call('GET', key) end
  local reason = count > 0 and first_reason(objection, at, count)
  if reason then return {reason} end
  call('SET', key, marker)
  call('DEL', lock)
  reason = count > 0 and first_reason(failure, at, count)
  if not reason then return 1 end
  local record = PARTIAL .. sub(marker, 2, TAIL - 1) .. reason
  call('SET', key, record)
  return record
end

write_something()
local replies, at = {}, 4
for i = 1, (#KEYS - 1) / 2 do
  local count = tonumber(ARGV[at + 2])
  replies[i] = finish(KEYS[2 * i], KEYS[2 * i + 1], ARGV[at], ARGV[at + 1], at + 3, count)
  at = at + 3
  for _ = 1, count do at = at + ARGV[at] + 1 end
end
return replies
