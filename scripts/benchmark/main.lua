-- Runs the benchmark's sections. Each is a file of sections/ that returns a function of Settings.
local argparse = require "argparse"
local cuhash = require "cuhash"

---@class benchmark.Settings
---@field devices cuhash.Device[]
---@field max_row_count integer no input has more rows than this
---@field should_time_avx512 boolean whether the CPU has AVX-512, and the main figure does not use it
---@field build_directory string
---@field source_directory string

local source_directory, build_directory = table.remove(arg, 1), table.remove(arg, 1)
local section_names = {}
local listing <close> = assert(io.popen(("ls '%s/scripts/benchmark/sections'"):format(source_directory)))
for file in listing:lines() do section_names[#section_names + 1] = file:match "^(.*)%.lua$" end

local parser = argparse("scripts/bench", "Times cuhash against its peers, and checks each result.")
parser:argument("section", "Any of: " .. table.concat(section_names, ", ") .. ". All by default."):args "*"
parser:option("--device", "One device, not all that are present.")
parser:option("--largest", "Skip or shrink inputs with more rows.", "1e9"):convert(tonumber)
local options = parser:parse()

---@return string
local function get_widest_instruction_set()
  local command = [[CUHASH_VECTORS= lua5.4 -e 'io.write(require "cuhash".hardware "cpu")']]
  local pipe <close> = assert(io.popen(command))
  return pipe:read "a"
end

---@type benchmark.Settings
local settings = {
  devices = options.device and { options.device } or cuhash.devices(),
  max_row_count = math.floor(options.largest),
  should_time_avx512 = cuhash.hardware "cpu" ~= "avx512" and get_widest_instruction_set() == "avx512",
  build_directory = build_directory,
  source_directory = source_directory,
}

print(("# %s, %d CPU threads"):format(cuhash._VERSION, cuhash.threads()))
for _, device in ipairs(settings.devices) do
  print(("%s: %s"):format(device, cuhash.hardware(device)))
end
for _, name in ipairs(#options.section > 0 and options.section or section_names) do
  local path = package.searchpath("benchmark.sections." .. name, package.path)
  if not path then parser:error(("unknown section '%s'"):format(name)) end
  cuhash.device(settings.devices[1])
  dofile(path)(settings)
  collectgarbage()
  cuhash.trim()
end
