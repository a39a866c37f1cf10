// Encodes batches of keys.
#ifndef CUHASH_KERNELS_TABLE_CPU_ENCODE_H
#define CUHASH_KERNELS_TABLE_CPU_ENCODE_H

#include "kernels/table/cpu/probe.h"

#define ch_encode_batch CH_FOR_TARGET(ch_encode_batch)

// Writes the halves of the codes of up to CH_BATCH_SIZE keys. A lookup passes `is_inside`, which is
// set to 1 for a key within the codec's bounds and to 0 otherwise. A build passes `box` instead,
// which is expanded to include narrow keys of 3 or 4 axes.
void ch_encode_batch(uint32_t *low, uint32_t *high, uint32_t *is_inside, ch_box *box,
                     const ch_codec *codec, const int32_t *coords, int count);

// Sets `probes` to look up `count` keys.
static inline void ch_init_key_probes(ch_probes *probes, const ch_view *view, const int32_t *coords,
                                      int count) {
  alignas(64) uint32_t is_inside[CH_BATCH_SIZE];
  probes->count = count;
  ch_encode_batch(probes->low, probes->high, is_inside, nullptr, &view->codec, coords, count);
  ch_init_probes(probes, &view->layout, is_inside);
}

#endif
