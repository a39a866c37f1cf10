// The kernels that turn a union-find of core points into labels. An item is a row.
#ifndef CUHASH_KERNELS_SEARCH_CLUSTERS_H
#define CUHASH_KERNELS_SEARCH_CLUSTERS_H

#include "kernels/search/tree.h"
#include "kernels/voxels/adjacency.h"

typedef struct ch_cluster_state {
  ch_point_matrix points;
  int32_t *parents;
  const int32_t *nearest_cores;  // -1 for noise; NULL if every finite point is a core point
  int32_t *labels;               // until they are final, each row's root, or -1 for noise
  uint64_t *first_members;       // by root: the cluster's min row, which may be a border point's
  uint8_t *is_first_member;
  ch_selection clusters;
  int base;
} ch_cluster_state;

typedef ch_cluster_state ch_assign_clusters_job;

CH_INLINE void ch_assign_clusters_run(const ch_assign_clusters_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int32_t row = (int32_t)ch_get_item_index(run, lane);
    double point[3];
    int32_t core = job->nearest_cores                        ? job->nearest_cores[row]
                   : ch_load_point(&job->points, row, point) ? row
                                                             : -1;
    int32_t root = job->labels[row] = core < 0 ? -1 : ch_find_root(job->parents, core);
    if (root >= 0 && row <= root) ch_atomic_min(job->first_members + root, (uint64_t)row);
  }
}
CH_DECLARE_ELEMENTWISE(assign_clusters);

typedef ch_cluster_state ch_mark_first_members_job;

CH_INLINE void ch_mark_first_members_run(const ch_mark_first_members_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t row = ch_get_item_index(run, lane), root = job->labels[row];
    job->is_first_member[row] = root >= 0 && job->first_members[root] == (uint64_t)row;
  }
}
CH_DECLARE_ELEMENTWISE(mark_first_members);

typedef ch_cluster_state ch_label_clusters_job;

CH_INLINE void ch_label_clusters_run(const ch_label_clusters_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int32_t *label = job->labels + ch_get_item_index(run, lane);
    if (*label >= 0) {
      *label =
          (int32_t)ch_count_members_before(&job->clusters, (int64_t)job->first_members[*label]);
    }
    *label += job->base;
  }
}
CH_DECLARE_ELEMENTWISE(label_clusters);

#endif
