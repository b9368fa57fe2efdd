-- KEYS: store, conflicts. ARGV: birth, when the conflict was seen, and the conflict.
for _, entry in ipairs(call('XRANGE', KEYS[2], ARGV[2], ARGV[2])) do
  if entry[2][2] == ARGV[3] then call('XDEL', KEYS[2], entry[1]) end
end
return {}
