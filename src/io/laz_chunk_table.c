// Encodes a LAZ chunk table, which LASzip's interface writes only for chunks that it compressed in
// sequence. Each size is coded as its difference from the previous one, with the adaptive
// arithmetic coder of the LAZ specification.
#include "src/io/las_save.h"

enum { MIN_LENGTH = 1 << 24, SYMBOL_SHIFT = 15, BIT_SHIFT = 13, MODELLED_BITS = 8 };

typedef struct symbol_model {
  uint32_t symbol_count, total_count, update_cycle, until_update;
  uint32_t counts[1 << MODELLED_BITS], distribution[1 << MODELLED_BITS];
} symbol_model;

typedef struct bit_model {
  uint32_t zero_count, total_count, zero_probability, update_cycle, until_update;
} bit_model;

typedef struct table_coder {
  uint32_t base, length;
  bit_model unit_difference;  // for the differences 0 and 1
  symbol_model bit_count;
  symbol_model high_bits[32];  // by bit count
  size_t size;
  unsigned char bytes[];
} table_coder;

// Narrows the interval to `length` from `start`, and emits the bytes that this determines.
static void narrow_interval(table_coder *coder, uint32_t start, uint32_t length) {
  coder->base += start;
  bool has_carry = coder->base < start;
  for (size_t i = coder->size; has_carry && i > 0; i--) has_carry = ++coder->bytes[i - 1] == 0;
  for (coder->length = length; coder->length < MIN_LENGTH; coder->length <<= 8) {
    coder->bytes[coder->size++] = (unsigned char)(coder->base >> 24);
    coder->base <<= 8;
  }
}

static void update_symbol_model(symbol_model *model) {
  model->total_count += model->update_cycle;
  if (model->total_count > 1 << SYMBOL_SHIFT) {
    model->total_count = 0;
    for (uint32_t i = 0; i < model->symbol_count; i++) {
      model->total_count += model->counts[i] = (model->counts[i] + 1) / 2;
    }
  }
  uint32_t scale = 0x80000000 / (uint32_t)ch_max(model->total_count, 1), sum = 0;
  for (uint32_t i = 0; i < model->symbol_count; sum += model->counts[i++]) {
    model->distribution[i] = scale * sum >> (31 - SYMBOL_SHIFT);
  }
  model->until_update = model->update_cycle =
      (uint32_t)ch_min(5 * model->update_cycle / 4, 8 * (model->symbol_count + 6));
}

static void initialize_symbol_model(symbol_model *model, uint32_t symbol_count) {
  *model = (symbol_model){symbol_count, .update_cycle = symbol_count};
  for (uint32_t i = 0; i < symbol_count; i++) model->counts[i] = 1;
  update_symbol_model(model);
  model->until_update = model->update_cycle = (symbol_count + 6) / 2;
}

static void encode_symbol(table_coder *coder, symbol_model *model, uint32_t symbol) {
  uint32_t unit = coder->length >> SYMBOL_SHIFT, start = model->distribution[symbol] * unit;
  bool is_last = symbol + 1 == model->symbol_count;
  narrow_interval(coder, start,
                  (is_last ? coder->length : model->distribution[symbol + 1] * unit) - start);
  model->counts[symbol]++;
  if (--model->until_update == 0) update_symbol_model(model);
}

static void encode_bit(table_coder *coder, bit_model *model, bool bit) {
  uint32_t split = model->zero_probability * (coder->length >> BIT_SHIFT);
  narrow_interval(coder, bit ? split : 0, bit ? coder->length - split : split);
  model->zero_count += !bit;
  if (--model->until_update) return;
  model->total_count += model->update_cycle;
  if (model->total_count > 1 << BIT_SHIFT) {
    model->zero_count = (model->zero_count + 1) / 2;
    model->total_count = (model->total_count + 1) / 2;
    model->total_count += model->zero_count == model->total_count;
  }
  model->zero_probability =
      model->zero_count * (0x80000000 / model->total_count) >> (31 - BIT_SHIFT);
  model->until_update = model->update_cycle = (uint32_t)ch_min(5 * model->update_cycle / 4, 64);
}

// The magnitude must be below 2^27, which leaves at most 19 bits to be stored without a model.
static void encode_difference(table_coder *coder, int32_t difference) {
  uint32_t magnitude = (uint32_t)(difference <= 0 ? -difference : difference - 1);
  unsigned bit_count = magnitude ? 32 - (unsigned)__builtin_clz(magnitude) : 0;
  encode_symbol(coder, &coder->bit_count, bit_count);
  if (!bit_count) {
    encode_bit(coder, &coder->unit_difference, difference);
    return;
  }
  uint32_t value = (uint32_t)(difference < 0 ? difference + (1 << bit_count) - 1 : difference - 1);
  unsigned raw_bit_count = bit_count > MODELLED_BITS ? bit_count - MODELLED_BITS : 0;
  encode_symbol(coder, coder->high_bits + bit_count, value >> raw_bit_count);
  uint32_t unit = coder->length >> raw_bit_count;
  narrow_interval(coder, (value & ((1u << raw_bit_count) - 1)) * unit, unit);
}

void ch_write_laz_chunk_table(ch_call *call, ch_writer *file, const uint32_t *sizes,
                              int64_t count) {
  enum { MAX_BYTES_PER_SIZE = 8, TRAILER_BYTES = 8 };
  const uint32_t version_and_count[] = {0, (uint32_t)count};
  if (!ch_writer_append(call, file, version_and_count, sizeof version_and_count) || !count) return;
  size_t coder_size = sizeof(table_coder) + (size_t)count * MAX_BYTES_PER_SIZE + TRAILER_BYTES;
  table_coder *coder = ch_allocate_host_scratch(call, 1, coder_size);
  if (!coder) return;
  memset(coder, 0, coder_size);
  coder->length = UINT32_MAX;
  coder->unit_difference = (bit_model){1, 2, 1 << (BIT_SHIFT - 1), 4, 4};
  initialize_symbol_model(&coder->bit_count, 33);
  for (int i = 1; i < 32; i++) {
    initialize_symbol_model(coder->high_bits + i, 1u << ch_min(i, MODELLED_BITS));
  }
  for (int64_t i = 0; i < count; i++) {
    encode_difference(coder, (int32_t)(sizes[i] - (i ? sizes[i - 1] : 0)));
  }
  // The decoder reads four bytes ahead, so zeros follow the one or two that end the code.
  bool is_wide = coder->length > 2 * MIN_LENGTH;
  narrow_interval(coder, is_wide ? MIN_LENGTH : MIN_LENGTH / 2, MIN_LENGTH >> (is_wide ? 1 : 9));
  ch_writer_append(call, file, coder->bytes, coder->size + (is_wide ? 3 : 2));
}
