#pragma once

#include "kernels/voxels/window.h"

namespace ch {

// Runs the job and returns true, if its window is 3 x 3 x 3 and its keys are narrow.
bool try_map_cube(ch_call *call, const ch_neighbors_job &job);

}  // namespace ch
