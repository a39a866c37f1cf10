// What the mesh operations share.
#ifndef CUHASH_SRC_MESH_MESH_H
#define CUHASH_SRC_MESH_MESH_H

#include "src/voxels/voxels.h"

// A checked argument as N x 3 of `dtype` on the call's device.
cuhash_array ch_prepare_triples(ch_call *call, const cuhash_array *array, cuhash_dtype dtype,
                                const char *name);

// Fails the call if `count` exceeds CUHASH_MAX_ROWS. `noun` names what is counted.
bool ch_check_result_count(ch_call *call, int64_t count, const char *noun);

// The distinct N x 3 `cells`, followed by the cells that they enclose.
cuhash_array ch_fill_enclosed_cells(ch_call *call, const cuhash_array *cells);

#endif
