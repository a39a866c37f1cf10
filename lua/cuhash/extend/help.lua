-- cuhash.help, which reads the annotations of lua/cuhash/meta when it is first called.

---The functions of src/lua/internal.c.
---@class cuhash.Internal
---@field color_names cuhash.ColorNames
---@field get_embedded_sources fun(prefix: string): table<string, string>
---@field escape_text fun(text: string): string escapes control characters and invalid UTF-8
---@field reject_extra_arguments fun(name: string, ...: any) raises unless all of `...` are nil

---@class help.Entry
---@field name string such as "cuhash.pack.open" or "Table:query"
---@field annotations string[] the lines of the doc comment

---@class help.Manual
---@field entries help.Entry[]
---@field classes table<string, string[]> the lines that describe each class

---@param sources table<string, string>
---@return help.Manual
local function parse_manual(sources)
  local entries, classes = {}, {}
  for _, source in pairs(sources) do
    local annotations = {}
    for line in source:gmatch "[^\n]*" do
      local class, name = line:match "^%-%-%-@class ([%w_.]+)", line:match "^function ([%w_.:]+)%("
      if class then classes[class] = annotations end
      -- A file may declare a part of the module, such as cuhash.bins, through a local.
      if name and not name:find ":" and not name:find "^cuhash%." then name = "cuhash." .. name end
      if name then entries[#entries + 1] = { name = name, annotations = annotations } end
      if line:find "^%-%-%-" then annotations[#annotations + 1] = line:sub(4) else annotations = {} end
    end
  end
  table.sort(entries, function(a, b) return a.name < b.name end)
  return { entries = entries, classes = classes }
end

---@param entry help.Entry
---@return string
local function format_signature(entry)
  local text, results = "", {}
  for _, annotation in ipairs(entry.annotations) do
    local name, optional = annotation:match "^@param ([%w_.]+)(%??)"
    if name then
      local parameter = text == "" and name or ", " .. name
      text = text .. (optional == "" and parameter or (text == "" and "[" or " [") .. parameter .. "]")
    end
    results[#results + 1] = annotation:match "^@return (%b{}%??)" or annotation:match "^@return (%S+)"
  end
  local result_text = #results > 0 and " -> " .. table.concat(results, ", ") or ""
  return ("%s(%s)%s"):format(entry.name, text, result_text)
end

---Appends the fields of a class of options, with those that it inherits.
---@param lines string[]
---@param manual help.Manual
---@param class string?
local function append_fields(lines, manual, class)
  for _, annotation in ipairs(manual.classes[class] or {}) do
    append_fields(lines, manual, annotation:match "^@class [%w_.]+ ?: ([%w_.]+)")
    local name, rest = annotation:match "^@field (%S+) (.*)"
    if name then lines[#lines + 1] = ("      %s: %s"):format(name, rest) end
  end
end

---@param manual help.Manual
---@param entry help.Entry
---@return string
local function format_entry(manual, entry)
  local lines = { format_signature(entry) }
  for _, annotation in ipairs(entry.annotations) do
    local name, rest = annotation:match "^@param ([%w_.]+)%?? (.*)"
    if name then
      lines[#lines + 1] = ("    %s: %s"):format(name, rest)
      if name == "options" then append_fields(lines, manual, rest:match "%S+") end
    elseif not annotation:find "^@" then
      lines[#lines + 1] = "  " .. annotation
    end
  end
  return table.concat(lines, "\n")
end

---Returns the entries named exactly `name`, or else those whose owner starts with the owner in
---`name`, so that "t:query" finds Table:query.
---@param manual help.Manual
---@param name string
---@return help.Entry[]
local function find_entries(manual, name)
  local owner, member = name:gsub("^cuhash%.", ""):lower():match "^(.-)[.:]?([^.:]*)$"
  local exact_matches, prefix_matches = {}, {}
  for _, entry in ipairs(manual.entries) do
    local entry_owner, entry_member = entry.name:gsub("^cuhash%.", ""):lower():match "^(.-)[.:]?([^.:]*)$"
    if entry_member == member and entry_owner:sub(1, #owner) == owner then
      table.insert(entry_owner == owner and exact_matches or prefix_matches, entry)
    end
  end
  return #exact_matches > 0 and exact_matches or prefix_matches
end

---@param cuhash table
---@param classes table<string, table>
---@param topic function
---@return string?
local function find_function_name(cuhash, classes, topic)
  local owners = { [cuhash] = "" }
  for name, value in pairs(cuhash) do
    if type(value) == "table" then owners[value] = name .. "." end
  end
  for name, class in pairs(classes) do
    owners[class.methods] = name:gsub("^cuhash%.", ""):gsub("[._]", "") .. ":"
  end
  for functions, prefix in pairs(owners) do
    for name, value in pairs(functions) do
      if value == topic then return prefix .. name end
    end
  end
end

---@param cuhash table
---@param classes table<string, table>
---@param internal cuhash.Internal
return function(cuhash, classes, internal)
  local manual ---@type help.Manual?

  function cuhash.help(topic, ...)
    internal.reject_extra_arguments("help", ...)
    manual = manual or parse_manual(internal.get_embedded_sources "cuhash.meta.")
    local texts = {}
    if topic == nil then
      for i, entry in ipairs(manual.entries) do texts[i] = format_signature(entry):match "^.-%)" end
      return table.concat(texts, "\n")
    elseif type(topic) ~= "string" and type(topic) ~= "function" then
      error(("name: a string or a function expected, got %s"):format(type(topic)), 2)
    end
    local name = type(topic) == "string" and topic or find_function_name(cuhash, classes, topic)
    if not name then return nil, "name: not a function of cuhash" end
    local entries = find_entries(manual, name)
    -- The owner may be any variable's name, as in "index:query".
    if #entries == 0 and name:find ":" then entries = find_entries(manual, name:match "[^:]*$") end
    for i, entry in ipairs(entries) do texts[i] = format_entry(manual, entry) end
    if #texts > 0 then return table.concat(texts, "\n\n") end
    return nil, ("no help for '%s'; cuhash.help() lists all"):format(internal.escape_text(name))
  end
end
