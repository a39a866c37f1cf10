-- Merges the fields of the rows that share a key; docs/voxels.md gives the rules. Each chunk of rows
-- is reduced to partial results, which combine with those of other chunks and are then finalised.

---One buffer for each name in PARTIAL_OPS that a field's rule needs, with a row for each key.
---@alias merge.Partials table<string, cuhash.Buffer>

---"auto" is "mean" if any value has a fraction, and otherwise "first".
---@alias merge.Rule cuhash.MergeOp|"auto"|"normal"

---@class merge.Field
---@field dtype cuhash.Dtype
---@field rule merge.Rule

---@class merge.Plan
---@field fields table<any, merge.Field>
---@field normals any[][] for each normal, the names of the fields that hold its components

---@class merge.Part
---@field coords cuhash.Buffer
---@field counts cuhash.Buffer
---@field partials table<any, merge.Partials> by field name

local IS_OP = { first = true, mean = true, min = true, max = true, sum = true }
local PARTIAL_OPS = { first = "first", min = "min", max = "max", sum = "sum", nan_counts = "sum" }

-- ---- Rules. The patterns match a name as normalize_name returns it.

local MEAN_PATTERNS = { "intensity$", "^intensities$", "^reflectance$", "^reflectivity$", "^remission$",
  "^amplitude$", "^nir$", "infrared$", "^gr[ae]y$", "^fdc%d+$", "^frest%d+$" }
local ROTATION_PATTERNS = { "^rots?[%dwxyz]?$", "^rotation", "^quat", "^q[wxyz]$", "^orientation", "^roll$",
  "^pitch$", "^yaw$", "^heading$" }
local NORMAL_COMPONENT_PATTERNS = { "^n[xyz]$", "^norm[xyz]$", "^normals?[xyz0-3]$" }

---@param name any
---@return string
local function normalize_name(name)
  return (tostring(name):lower():gsub("^scalar_", ""):gsub("%W", ""))
end

---@param name string
---@param patterns string[]
---@return boolean
local function matches_any(name, patterns)
  for _, pattern in ipairs(patterns) do
    if name:find(pattern) then return true end
  end
  return false
end

---@param dtype cuhash.Dtype
---@return boolean
local function is_float(dtype) return dtype:find "f" ~= nil end

---@param name string normalised
---@param field cuhash.Buffer
---@param is_color boolean
---@return merge.Rule
local function choose_rule(name, field, is_color)
  local dtype, width = field:dtype(), field:shape()[2] or 1
  if dtype == "bool" or matches_any(name, ROTATION_PATTERNS) then return "first" end
  -- A single column of this name holds the bits of all channels.
  if width == 1 and name:find "^rgba?$" then return "first" end
  if is_color or matches_any(name, MEAN_PATTERNS) then return "mean" end
  if not is_float(dtype) then return "first" end
  return name:find "^normals?$" and (width == 2 or width == 3) and "normal" or "auto"
end

---Groups the fields whose names differ only in an axis suffix, as nx, ny and nz do.
---@param fields table<any, cuhash.Buffer>
---@return table<string, any[]>
local function group_normal_components(fields)
  local groups = {}
  for name, field in pairs(fields) do
    if #field:shape() == 1 and matches_any(normalize_name(name), NORMAL_COMPONENT_PATTERNS) then
      local stem = name:gsub("%w(%W*)$", "%1")
      groups[stem] = groups[stem] or {}
      table.insert(groups[stem], name)
    end
  end
  return groups
end

---A normal is averaged only if all its components can hold the result and none is overridden.
---@param plan merge.Plan
---@param names any[]
---@param overrides table<string, cuhash.MergeOp>
local function plan_normal(plan, names, overrides)
  local is_averaged = true
  for _, name in ipairs(names) do
    is_averaged = is_averaged and is_float(plan.fields[name].dtype) and not overrides[name]
  end
  for _, name in ipairs(names) do
    plan.fields[name].rule = overrides[name] or is_averaged and "normal" or "first"
  end
  table.sort(names)
  if is_averaged then table.insert(plan.normals, names) end
end

---@param fields table<any, cuhash.Buffer>
---@param overrides table<string, cuhash.MergeOp>
---@param is_color table<any, boolean> by field name
---@return merge.Plan
local function create_plan(fields, overrides, is_color)
  local plan = { fields = {}, normals = {} }
  for name, field in pairs(fields) do
    local rule = overrides[tostring(name)] or choose_rule(normalize_name(name), field, is_color[name])
    plan.fields[name] = { dtype = field:dtype(), rule = rule }
    if rule == "normal" then table.insert(plan.normals, { name }) end
  end
  for _, names in pairs(group_normal_components(fields)) do
    if #names > 1 then plan_normal(plan, names, overrides) end
  end
  return plan
end

---@param cuhash table
---@param classes table<string, table>
---@param internal cuhash.Internal
return function(cuhash, classes, internal)
  ---@param format string
  ---@param ... any
  local function raise_error(format, ...) error(internal.escape_text(format:format(...)), 0) end

  -- ---- Buffer arithmetic

  ---@param values cuhash.Buffer
  ---@return cuhash.Buffer? mask nil if no element is NaN
  local function find_nans(values)
    if not is_float(values:dtype()) then return nil end
    local mask = values:ne(values)
    if mask:count() > 0 then return mask end
    mask:close()
  end

  ---@param values cuhash.Buffer
  ---@return boolean
  local function has_fraction(values)
    local floors <close> = values // 1
    local mask <close> = floors:lt(values)
    return mask:count() > 0
  end

  ---Scales each row to length 1. A row of zeros becomes NaN.
  ---@param vectors cuhash.Buffer
  ---@return cuhash.Buffer
  local function normalize_rows(vectors)
    local squares <close> = vectors * vectors
    local squared_lengths <close> = squares:sum { axis = 2 } --[[@as cuhash.Buffer]]
    local lengths <close> = squared_lengths:sqrt()
    return vectors / lengths:reshape { #vectors, 1 }
  end

  -- ---- Partial results

  ---@param groups cuhash.Groups
  ---@param values cuhash.Buffer
  ---@param field merge.Field
  ---@return merge.Partials
  local function reduce_field(groups, values, field)
    if field.rule == "auto" and has_fraction(values) then field.rule = "mean" end
    local rule, partials = field.rule, {}
    if rule == "first" or rule == "auto" or rule == "normal" then
      partials.first = groups:reduce(values, "first")
      if rule == "first" then return partials end
    end
    local op = (rule == "min" or rule == "max") and rule or "sum"
    ---@cast op "min"|"max"|"sum"
    -- A sum of 64-bit integers may overflow where their mean does not.
    local widened <close> = rule == "mean" and field.dtype:find "[iu]64" and values:astype "f64" or nil
    partials[op] = groups:reduce(widened or values, op)
    local nan_results <close> = find_nans(partials[op])
    local nans <close> = nan_results and find_nans(values)
    if nans then
      local identities = { sum = 0, min = math.huge, max = -math.huge }
      local numbers <close> = cuhash.where(nans, identities[op], values)
      partials[op], partials.nan_counts = groups:reduce(numbers, op), groups:reduce(nans, "sum")
    end
    return partials
  end

  ---@param groups cuhash.Groups
  ---@param fields table<any, cuhash.Buffer>
  ---@param plan merge.Plan
  ---@return table<any, merge.Partials>
  local function reduce_fields(groups, fields, plan)
    local partials = {}
    for name, field in pairs(plan.fields) do partials[name] = reduce_field(groups, fields[name], field) end
    return partials
  end

  ---@param part merge.Part
  local function close_part(part)
    part.coords:close()
    part.counts:close()
    for _, partials in pairs(part.partials) do
      for _, buffer in pairs(partials) do buffer:close() end
    end
  end

  ---@param parts merge.Part[]
  ---@param get_buffer fun(part: merge.Part): cuhash.Buffer
  ---@return cuhash.Buffer
  local function concat_parts(parts, get_buffer)
    local buffers = {}
    for i, part in ipairs(parts) do buffers[i] = get_buffer(part) end
    return cuhash.concat(buffers)
  end

  ---@param parts merge.Part[]
  ---@param groups cuhash.Groups of the parts' concatenated keys
  ---@param name any
  ---@return merge.Partials
  local function combine_field(parts, groups, name)
    -- A rule only ever changes to one that needs fewer partials, so the last part has those required.
    local is_required, combined = {}, {}
    for kind in pairs(parts[#parts].partials[name]) do is_required[kind] = true end
    for _, part in ipairs(parts) do
      if part.partials[name].nan_counts then is_required.nan_counts = true end
    end
    for kind in pairs(is_required) do
      local values <close> = concat_parts(parts, function(part)
        local partials = part.partials[name]
        return partials[kind]
          or cuhash.zeros(select(2, next(partials)):shape(), { device = part.counts:device() })
      end)
      combined[kind] = groups:reduce(values, PARTIAL_OPS[kind])
    end
    return combined
  end

  ---@param parts merge.Part[] closed on success
  ---@return merge.Part
  local function combine_parts(parts)
    if #parts == 1 then return parts[1] end
    local coords <close> = concat_parts(parts, function(part) return part.coords end)
    local counts <close> = concat_parts(parts, function(part) return part.counts end)
    local groups <close> = cuhash.unique(coords)
    local combined = { coords = groups.coords:slice(1), counts = groups:reduce(counts, "sum"), partials = {} }
    for name in pairs(parts[1].partials) do combined.partials[name] = combine_field(parts, groups, name) end
    for _, part in ipairs(parts) do close_part(part) end
    return combined
  end

  -- ---- Final values

  ---@param name any
  ---@param field merge.Field
  ---@param partials merge.Partials
  ---@param counts cuhash.Buffer
  ---@return cuhash.Buffer
  local function finalize_field(name, field, partials, counts)
    local rule = field.rule
    if rule == "first" or rule == "auto" then return partials.first end
    local values = partials[rule == "mean" and "sum" or rule]
    if #values:shape() == 2 then counts = counts:reshape { #counts, 1 } end
    local number_counts = partials.nan_counts and counts - partials.nan_counts
    if rule == "mean" then
      values = values / (number_counts or counts)
      if not is_float(field.dtype) then values = (values + 0.5) // 1 end
    elseif number_counts then
      values = cuhash.where(number_counts:eq(0), 0 / 0, values)
    end
    local is_representable, result = pcall(values.astype, values, field.dtype)
    if not is_representable then
      raise_error("the %s of the field '%s', as %s: %s", rule, name, field.dtype, result)
    end
    return result
  end

  ---Where the normals cancel, or all are zero or NaN, the result is the first.
  ---@param names any[]
  ---@param plan merge.Plan
  ---@param partials table<any, merge.Partials>
  ---@param results table<any, cuhash.Buffer>
  local function finalize_normal(names, plan, partials, results)
    local function join_components(kind)
      if #names == 1 then return partials[names[1]][kind] end
      local columns = {}
      for i, name in ipairs(names) do
        columns[i] = partials[name][kind]:reshape { #partials[name][kind], 1 }
      end
      return cuhash.concat(columns, { axis = 2 })
    end
    local normals = normalize_rows(join_components "sum")
    local nans <close> = find_nans(normals)
    if nans then normals = cuhash.where(nans, join_components "first", normals) end
    for i, name in ipairs(names) do
      local component = #names == 1 and normals or normals:columns { i }:reshape(#normals)
      results[name] = component:astype(plan.fields[name].dtype)
    end
  end

  ---@param plan merge.Plan
  ---@param partials table<any, merge.Partials>
  ---@param counts cuhash.Buffer
  ---@return table<any, cuhash.Buffer>
  local function finalize_fields(plan, partials, counts)
    local results = {}
    for name, field in pairs(plan.fields) do
      if field.rule ~= "normal" then results[name] = finalize_field(name, field, partials[name], counts) end
    end
    for _, names in ipairs(plan.normals) do finalize_normal(names, plan, partials, results) end
    return results
  end

  -- ---- Arguments. Tables are read raw, so a caller's metamethods never run.

  ---@param value any
  ---@param name string
  ---@return table
  local function check_table(value, name)
    if type(value) ~= "table" then raise_error("%s: a table expected, got %s", name, type(value)) end
    return value
  end

  ---@param op any
  ---@return cuhash.MergeOp
  local function check_op(op)
    if not IS_OP[op] then
      raise_error("merge: first, mean, min, max or sum expected, got %s",
        type(op) == "string" and "'" .. op .. "'" or type(op))
    end
    return op
  end

  ---@param options any
  ---@return cuhash.MergeOp|table<string, cuhash.MergeOp>
  local function read_merge_option(options)
    local merge = {}
    for key, value in next, options == nil and {} or check_table(options, "options") do
      if key ~= "merge" then raise_error("unknown option '%s' (the options are: merge)", key) end
      merge = value
    end
    if type(merge) ~= "table" then return check_op(merge) end
    local ops = {}
    for name, op in next, merge do ops[tostring(name)] = check_op(op) end
    return ops
  end

  ---@param merge cuhash.MergeOp|table<string, cuhash.MergeOp>
  ---@param fields table<any, cuhash.Buffer>
  ---@return table<string, cuhash.MergeOp> overrides by field name
  local function resolve_overrides(merge, fields)
    local overrides = {}
    for name in pairs(fields) do
      overrides[tostring(name)] = type(merge) == "string" and merge or merge[tostring(name)]
    end
    for name in pairs(type(merge) == "table" and merge or {}) do
      if not overrides[name] then raise_error("merge: there is no field '%s'", name) end
    end
    return overrides
  end

  ---@param groups any
  ---@param fields any
  ---@return table<any, cuhash.Buffer>
  local function check_fields(groups, fields)
    if getmetatable(groups) ~= classes["cuhash.groups"] then
      raise_error("groups: cuhash.groups expected, got %s", type(groups))
    end
    local buffers = {}
    for name, values in next, check_table(fields, "fields") do
      local buffer = type(values) == "userdata" and values or cuhash.buffer(values) ---@type any
      local shape = buffer:shape()
      if #shape > 2 or shape[1] ~= #groups.inverse then
        raise_error("fields: '%s' must be N or N x C with N = %d, got [%s]", name, #groups.inverse,
          table.concat(shape, " x "))
      end
      buffers[name] = buffer
    end
    return buffers
  end

  -- ---- The interface

  classes["cuhash.groups"].methods.merge_fields = function(groups, fields, options, ...)
    internal.reject_extra_arguments("merge_fields", ...)
    fields = check_fields(groups, fields)
    local overrides = resolve_overrides(read_merge_option(options), fields)
    local plan = create_plan(fields, overrides, internal.color_names.find_all(fields))
    return finalize_fields(plan, reduce_fields(groups, fields, plan), groups.counts)
  end

  ---@class merge.Merger
  ---@field merge cuhash.MergeOp|table<string, cuhash.MergeOp>
  ---@field plan? merge.Plan from the first chunk
  ---@field parts? merge.Part[] nil once closed; the first is the combination of all earlier ones
  ---@field uncombined_count integer the key count of the other parts
  local methods = {}
  local Merger = { __name = "cuhash.merger", __index = methods }

  ---@param merger merge.Merger
  ---@return merge.Part[]
  local function get_parts(merger)
    return merger.parts or error("attempt to use a closed cuhash.merger", 0)
  end

  ---@param plan merge.Plan
  ---@param fields table<any, cuhash.Buffer>
  local function check_same_fields(plan, fields)
    for name, field in pairs(plan.fields) do
      local dtype = fields[name] and fields[name]:dtype() or "no such field"
      if dtype ~= field.dtype then
        raise_error("fields: '%s' of %s expected, as in the first chunk, got %s", name, field.dtype, dtype)
      end
    end
    for name in pairs(fields) do
      if not plan.fields[name] then raise_error("fields: '%s' is not in the first chunk", name) end
    end
  end

  function methods:append(groups, fields, ...)
    internal.reject_extra_arguments("append", ...)
    local parts = get_parts(self)
    fields = check_fields(groups, fields)
    local plan = self.plan
      or create_plan(fields, resolve_overrides(self.merge, fields), internal.color_names.find_all(fields))
    check_same_fields(plan, fields)
    -- Combining when the key count doubles keeps time linear, and memory proportional to the distinct
    -- key count.
    if parts[2] and self.uncombined_count >= #parts[1].counts then
      parts = { combine_parts(parts) }
      self.parts, self.uncombined_count = parts, 0
    end
    parts[#parts + 1] = { coords = groups.coords:slice(1), counts = groups.counts:slice(1),
      partials = reduce_fields(groups, fields, plan) }
    self.plan, self.uncombined_count = plan, parts[2] and self.uncombined_count + #groups or 0
    return self
  end

  function methods:finish(...)
    internal.reject_extra_arguments("finish", ...)
    local parts = get_parts(self)
    if not self.plan then raise_error "finish: no chunk has been appended" end
    local part = combine_parts(parts)
    self.parts = { part }
    local fields, counts = finalize_fields(self.plan, part.partials, part.counts), part.counts:astype "i64"
    self.parts = nil
    return part.coords, fields, counts
  end

  ---@param merger merge.Merger
  function Merger.__close(merger)
    for _, part in ipairs(merger.parts or {}) do close_part(part) end
    merger.parts = nil
  end

  function methods:close(...)
    internal.reject_extra_arguments("close", ...)
    Merger.__close(self)
  end

  function cuhash.create_merger(options, ...)
    internal.reject_extra_arguments("create_merger", ...)
    return setmetatable({ merge = read_merge_option(options), parts = {}, uncombined_count = 0 }, Merger)
  end
end
