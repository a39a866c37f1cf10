-- The methods of groups, and the set operations, which are composed from the C functions.

---@param cuhash table
---@param classes table<string, table>
---@param internal cuhash.Internal
return function(cuhash, classes, internal)
  local Groups = classes["cuhash.groups"]

  ---@param groups cuhash.Groups
  local function close_groups(groups)
    groups.coords:close()
    groups.inverse:close()
    groups.counts:close()
    groups.first:close()
  end
  Groups.__close = close_groups

  ---@param groups cuhash.Groups
  function Groups.methods.close(groups, ...)
    internal.reject_extra_arguments("close", ...)
    close_groups(groups)
  end

  ---@param groups cuhash.Groups
  function Groups.__len(groups) return #groups.counts end

  ---@param groups cuhash.Groups
  function Groups.__tostring(groups)
    local is_open, group_count = pcall(Groups.__len, groups)
    if not is_open then return "cuhash.groups (closed)" end
    return ("cuhash.groups, %d of %d rows, on %s"):format(group_count, #groups.inverse,
      groups.counts:device())
  end

  ---Converts both operands to keys with the same dimension count, on the device of `a`.
  ---@param a cuhash.Values
  ---@param b cuhash.Values
  ---@return cuhash.Buffer, cuhash.Buffer
  local function convert_operands(a, b)
    local a_keys = cuhash.coords(a)
    local b_keys = cuhash.coords(b, { device = a_keys:device() })
    local a_dims, b_dims = a_keys:shape()[2], b_keys:shape()[2]
    if a_dims == 0 then return a_keys:reshape { 0, b_dims }, b_keys end
    if b_dims == 0 then return a_keys, b_keys:reshape { 0, a_dims } end
    if a_dims == b_dims then return a_keys, b_keys end
    error(("b: a has %d dimensions, but b has %d"):format(a_dims, b_dims), 3)
  end

  ---@param coords cuhash.Buffer closed on return
  ---@return cuhash.Buffer
  local function deduplicate_and_close(coords)
    local _ <close> = coords
    return cuhash.distinct(coords)
  end

  ---@param a cuhash.Values
  ---@param b cuhash.Values
  ---@param is_member boolean whether to keep the keys of `a` that are in `b`, or the others
  ---@return cuhash.Buffer
  local function filter_by_membership(a, b, is_member)
    local a_keys <close>, b_keys = convert_operands(a, b)
    local index <close> = cuhash.build(b_keys)
    b_keys:close()
    local membership <close> = index:contains(a_keys)
    local mask <close> = membership:eq(is_member)
    return deduplicate_and_close(a_keys:filter(mask))
  end

  function cuhash.union(a, b, ...)
    internal.reject_extra_arguments("union", ...)
    local a_keys <close>, b_keys = convert_operands(a, b)
    local _ <close> = b_keys
    return deduplicate_and_close(cuhash.concat { a_keys, b_keys })
  end

  function cuhash.intersection(a, b, ...)
    internal.reject_extra_arguments("intersection", ...)
    return filter_by_membership(a, b, true)
  end

  function cuhash.difference(a, b, ...)
    internal.reject_extra_arguments("difference", ...)
    return filter_by_membership(a, b, false)
  end
end
