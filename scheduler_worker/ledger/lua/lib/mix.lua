-- How many VMs there are of each kind, which engine/state/mix.py describes.

-- Lua's own order of strings follows the server's locale.
local function in_byte_order(a, b)
  local i = 1
  while i <= #a and a:byte(i) == b:byte(i) do i = i + 1 end
  return (a:byte(i) or 0) < (b:byte(i) or 0)
end

local function spell_kind(nodes, page_kb, amounts)
  local parts = {}
  for resource in pairs(amounts) do
    if resource ~= INSTANCES then parts[#parts + 1] = resource end
  end
  table.sort(parts, in_byte_order)
  for i, resource in ipairs(parts) do parts[i] = string.format('/%s/%d', resource, amounts[resource]) end
  return string.format('%d/%d%s', nodes, page_kb, table.concat(parts))
end

local function count_kind(kind, difference)
  local count = (get('mix', kind) or 0) + difference
  put('mix', kind, count ~= 0 and count)
  rank('commonest', kind, count > 0 and count)
end

local spelt = {} -- a batch has few kinds, so each is spelt once: this is a tree with its parts as the path

local function book_kind(allocation, sign)
  local nodes, amounts = allocation.site.numa or NONE, allocation.site.charges[PROJECT .. allocation.project]
  if not amounts[INSTANCES] then return end
  local page_kb = (nodes[1] or NONE).page_kb or 0
  local leaf = within(within(spelt, #nodes), page_kb)
  for resource, amount in pairs(amounts) do
    leaf = leaf[resource] or within(leaf, resource)
    leaf = leaf[amount] or within(leaf, amount)
  end
  leaf[''] = leaf[''] or spell_kind(#nodes, page_kb, amounts) -- no resource has that name
  if #leaf[''] <= LONGEST_KIND then count_kind(leaf[''], sign) end
end
