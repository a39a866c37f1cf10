// In-place edits, for tables and maps.
#ifndef CUHASH_SRC_TABLE_EDIT_H
#define CUHASH_SRC_TABLE_EDIT_H

#include "kernels/table/edit.h"
#include "src/table/table.h"

// Begins a call that edits `table`, which may be NULL.
ch_call ch_begin_table_edit(const cuhash_table *table, cuhash_error *error);

// Inserts N >= 1 `keys` as the first members of `job` specify, with rows below `span`. The CPU
// needs `job->rows`. After a failure the table has its previous keys.
void ch_insert_table_keys(ch_call *call, cuhash_table *table, const cuhash_array *keys,
                          ch_insert_job *job, int64_t span);

// Each key's zero-based row or -1, in scratch memory.
int32_t *ch_query_rows(ch_call *call, const cuhash_table *table, const cuhash_array *keys);

// The `workspace` of a ch_erase_job for `key_count` keys.
void *ch_allocate_erase_workspace(ch_call *call, int64_t key_count);

// Erases `keys` as the first members of `job` specify, and returns how many were present.
int64_t ch_erase_table_keys(ch_call *call, cuhash_table *table, const cuhash_array *keys,
                            ch_erase_job job);

// Erases the keys that `rows` marks as new, in a call of its own, which allocates nothing.
void ch_undo_insertion(cuhash_table *table, const cuhash_array *keys, const int32_t *rows,
                       void *workspace);

// Removes all keys, and numbers rows from 0 again.
void ch_clear_table(ch_call *call, cuhash_table *table);

#endif
