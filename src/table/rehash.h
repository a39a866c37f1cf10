// Gives an index the spare capacity that insertion needs. After a failure it is unchanged.
#ifndef CUHASH_SRC_TABLE_REHASH_H
#define CUHASH_SRC_TABLE_REHASH_H

#include "kernels/table/edit.h"
#include "src/table/table.h"

// The value of every cell, in no particular order: rows, or a wide index's positions.
cuhash_array ch_list_index_values(ch_call *call, const ch_index *index);

// Allocates empty slots and a row list for `target`, sized for the keys of `source` in runs of
// `run_size` entries in total, and for `reservation`.
void ch_allocate_editable_layout(ch_call *call, ch_index *target, const ch_index *source,
                                 int64_t run_size, ch_reservation reservation);

// Moves `replacement` into `index`, whose edit count continues.
void ch_replace_index(ch_index *index, ch_index *replacement);

// Moves the bricks to a new layout with the same codec. Returns false on failure, and also if the
// codec gives a probe that is too long.
bool ch_rehash_index(ch_call *call, ch_index *index, ch_reservation reservation);

// Extends the limits of each axis evenly, to the whole range of its field.
void ch_widen_limits(ch_axis *axes, int dims);

// Inserts the keys into a new index, whose codec also covers the keys of `batch`. `span` bounds the
// rows. `cause` is the status of the attempt that needs it.
void ch_rebuild_index(ch_call *call, ch_index *index, const cuhash_array *batch, int64_t span,
                      ch_reservation reservation, ch_insert_status cause, bool allows_narrow);

// Runs `job` on an editable index, and rehashes while its layout is full. `job->status` tells
// whether it completed, or needs a rebuild.
void ch_insert_with_rehash(ch_call *call, ch_index *index, ch_insert_job *job);

#endif
