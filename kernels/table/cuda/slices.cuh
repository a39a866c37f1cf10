#pragma once

#include "kernels/table/jobs.h"

namespace ch {

// Runs `job` slice by slice and returns true, if it has enough scattered queries to benefit.
bool try_sliced_query(ch_call *call, const ch_query_job &job);

}  // namespace ch
