-- Formats the benchmark's figures, and prints them as Markdown tables.
local format = {}

---@param count number
---@return string
function format.count(count)
  if count >= 1e6 then return ("%.3g M"):format(count / 1e6) end
  return count >= 1e3 and ("%.3g k"):format(count / 1e3) or tostring(count)
end

---@param seconds number
---@return string
function format.time(seconds)
  if seconds >= 1 then return ("%.2f s"):format(seconds) end
  if seconds >= 1e-3 then return ("%.3g ms"):format(seconds * 1e3) end
  return seconds >= 1e-6 and ("%.3g us"):format(seconds * 1e6) or ("%.3g ns"):format(seconds * 1e9)
end

---@param ratio number
---@return string
function format.ratio(ratio) return ("%.2fx"):format(ratio) end

---Prints a title and the header of a Markdown table, and returns a function that prints a row.
---@param title string
---@param ... string column names, padded by the caller to the column width
---@return fun(...: string|number)
function format.start_table(title, ...)
  local names = { ... }
  local function print_row(...)
    local cells = { ... }
    for i, name in ipairs(names) do cells[i] = ("%-" .. #name .. "s"):format(cells[i] or "") end
    print("| " .. table.concat(cells, " | ") .. " |")
    io.stdout:flush()
  end
  print(("\n## %s\n"):format(title))
  print_row(...)
  local separators = {}
  for i, name in ipairs(names) do separators[i] = ("-"):rep(#name) end
  print_row(table.unpack(separators))
  return print_row
end

return format
