-- Prints the seconds of one job on one CPU thread.
-- Usage: lua5.4 time_job.lua JOB INPUT COUNT [KERNEL_SIZE]
local cuhash = require "cuhash"
local inputs = require "benchmark.inputs"
local jobs = require "benchmark.jobs"
local measure = require "benchmark.measure"

cuhash.device "cpu"
local action = jobs[arg[1]] {
  input = inputs.find(arg[2]), count = tonumber(arg[3]), kernel_size = tonumber(arg[4]),
}
cuhash.threads(1)
print((measure.seconds(action)))
