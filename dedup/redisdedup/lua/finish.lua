-- For each id whose run still has its lock: writes the marker and runs the queued commands.
--
-- KEYS: store, and for each id: its record, its run's lock, and the marker that
--       must precede it, or else its record again.
-- ARGV: birth, the hash tag on Cluster or else '', the reserved prefix, and for
--       each id: the state and token of the marker that must precede it, and then,
--       if it needs them: its lock's key, 1 if the marker frees the lock, Do's value,
--       the number of commands, and for each command its length and its words.
-- Returns for each id one of:
--   1                  done
--   0                  the marker that must precede it is gone, and nothing was written
--   {reason}           a command was refused, and nothing was written
--   the record or nil  a command failed, or the id is not the run's
-- A second run finds the run's token in the record.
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
local found = call('MGET', unpack(KEYS, 2))
local replies, markers, size, freed, queues, at = {}, {}, 0, {}, {}, 4
for i = 1, #found / 3 do
  local key, record, owner, before = KEYS[3 * i - 1], found[3 * i - 2], found[3 * i - 1], found[3 * i]
  local head, last, value, count, first = ARGV[at], false, '', 0, at + 5
  at = at + 1
  if ARGV[at] == KEYS[3 * i] then
    last, value, count, at = ARGV[at + 1] == '1', ARGV[at + 2], tonumber(ARGV[at + 3]), first
    for _ = 1, count do at = at + ARGV[at] + 1 end
  end
  if not (record and is_open(record) and owner_of(record) == owner) then
    replies[i], last = record, last and record and state_of(record) == DONE
  elseif KEYS[3 * i + 1] ~= key and not (before and sub(before, 1, ORIGIN - 1) == head) then
    replies[i], last = 0, false
  else
    local reason = count > 0 and first_reason(objection, first, count)
    if reason then
      replies[i], last = {reason}, false
    else
      replies[i], size = 1, size + 2
      markers[size - 1], markers[size] = key, DONE .. sub(record, 2, TAIL - 1) .. value
      if count > 0 then queues[#queues + 1] = {i, record, first, count} end
    end
  end
  if last then freed[#freed + 1] = KEYS[3 * i] end
end

-- Markers go first, so that nothing can leave a command run and its message not done.
if size > 0 then call('MSET', unpack(markers)) end
if #freed > 0 then call('DEL', unpack(freed)) end
for _, queue in ipairs(queues) do
  local i, record, first, count = unpack(queue)
  local reason = first_reason(failure, first, count)
  if reason then
    replies[i] = PARTIAL .. sub(record, 2, TAIL - 1) .. reason
    call('SET', KEYS[3 * i - 1], replies[i])
  end
end
return replies
