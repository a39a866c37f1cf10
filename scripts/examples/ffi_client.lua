-- Calls libcuhash from LuaJIT, with declarations parsed from its header.
-- Usage: luajit ffi_client.lua PREFIX
local ffi = require "ffi"

local preprocess = ("grep -v '#include' '%s/include/cuhash.h' | cpp -P"):format(arg[1])
local declarations = assert(io.popen(preprocess))
ffi.cdef(declarations:read "*a")
declarations:close()

---@type any
local lib, new = ffi.load(arg[1] .. "/lib/libcuhash.so"), ffi.new
local last_error = new "cuhash_error"

---@param status any
local function check_status(status) assert(status == lib.CUHASH_OK, ffi.string(last_error.message)) end

local keys, queries = new("int32_t[4]", 40, 7, 40, -3), new("int32_t[3]", -3, 8, 40)
local rows = new "int32_t[3]"
local context, index = new "cuhash_context *[1]", new "cuhash_table *[1]"

---@param values any
---@param count integer
local function make_view(values, count)
  return new("cuhash_array", values, lib.CUHASH_I32, 0, 1, { count })
end

check_status(lib.cuhash_context_new(0, nil, context, last_error))
check_status(lib.cuhash_build(context[0], make_view(keys, 4), false, index, last_error))
check_status(lib.cuhash_query(index[0], make_view(queries, 3), 0, make_view(rows, 3), last_error))
print(("rows %d %d %d"):format(rows[0], rows[1], rows[2]))
lib.cuhash_table_free(index[0])
lib.cuhash_context_free(context[0])
