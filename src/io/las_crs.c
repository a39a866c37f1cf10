// Converts between a LAS file's projection records and text: WKT, or the codes of GeoTIFF keys.
#include <stdio.h>

#include "src/io/las.h"
#include "src/io/numbers.h"

enum { GEO_DOUBLES_ID = 34736, USER_DEFINED = 32767 };

// GeoTIFF key identifiers, and the values of MODEL_TYPE.
enum { MODEL_TYPE = 1024, GEOGRAPHIC_CRS = 2048, PROJECTED_CRS = 3072, VERTICAL_CRS = 4096 };
enum { MODEL_PROJECTED = 1, MODEL_GEOGRAPHIC = 2 };

// `value` is inline if `location` is 0, and otherwise an index into the record with that id.
typedef struct geo_key {
  uint16_t id, location, count, value;
} geo_key;

static ch_span find_projection_record(const cuhash_header *header, int record_id) {
  ch_span records = ch_get_las_records(header), data = {};
  for (ch_las_record record; ch_consume_las_record(&records, &record);) {
    if (ch_is_las_record(&record.header, "LASF_Projection", record_id)) {
      data = (ch_span){record.data, record.data + record.header.size};
    }
  }
  return data;
}

// The directory's first entry holds its version and, as its `value`, the key count.
static geo_key get_key(ch_span directory, size_t index) {
  geo_key key = {};
  if (index < ch_get_span_length(directory) / sizeof key) {
    memcpy(&key, directory.begin + index * sizeof key, sizeof key);
  }
  return key;
}

static int find_key_value(ch_span directory, int id) {
  for (size_t i = 1, count = get_key(directory, 0).value; i <= count; i++) {
    geo_key key = get_key(directory, i);
    if (key.id == id && !key.location) return key.value;
  }
  return 0;
}

static bool is_epsg_code(int64_t code) { return code > 0 && code < USER_DEFINED; }

static const char *format_epsg_codes(ch_call *call, ch_span directory) {
  enum { TEXT_BYTES = 32 };
  int code = find_key_value(directory, PROJECTED_CRS),
      vertical_code = find_key_value(directory, VERTICAL_CRS);
  if (!code && find_key_value(directory, MODEL_TYPE) != MODEL_PROJECTED) {
    code = find_key_value(directory, GEOGRAPHIC_CRS);
  }
  char *text = is_epsg_code(code) ? ch_allocate_host_scratch(call, TEXT_BYTES, 1) : nullptr;
  if (text) {
    (void)snprintf(text, TEXT_BYTES, is_epsg_code(vertical_code) ? "EPSG:%d+%d" : "EPSG:%d", code,
                   vertical_code);
  }
  return text;
}

// Lists the numeric keys of a user-defined CRS, so that two files' can be compared.
static const char *format_keys(ch_call *call, ch_span directory, ch_span doubles) {
  size_t count = get_key(directory, 0).value, key_count = 0;
  char *text = ch_allocate_host_scratch(call, (int64_t)count + 1, 8 + CH_NUMBER_BYTES);
  if (!text) return nullptr;
  char *end = stpcpy(text, "GeoTIFF:");
  for (size_t i = 1; i <= count; i++) {
    geo_key key = get_key(directory, i);
    bool is_double =
        key.location == GEO_DOUBLES_ID && key.value < ch_get_span_length(doubles) / sizeof(double);
    if (key.id < GEOGRAPHIC_CRS || (key.location && !is_double)) continue;
    if (key_count++) *end++ = ',';
    end = ch_format_int64(end, key.id, false);
    *end++ = '=';
    double number = 0;
    if (is_double) memcpy(&number, doubles.begin + key.value * sizeof number, sizeof number);
    end = is_double ? ch_format_double(end, number) : ch_format_int64(end, key.value, false);
  }
  *end = '\0';
  return key_count ? text : nullptr;
}

static const char *copy_wkt(ch_call *call, ch_span wkt) {
  size_t length = wkt.begin ? strnlen(wkt.begin, ch_get_span_length(wkt)) : 0;
  // Some programs write '' for no CRS.
  if (!length || !memchr(wkt.begin, '[', length)) return nullptr;
  char *text = ch_allocate_host_scratch(call, (int64_t)length + 1, 1);
  if (text) *(char *)mempcpy(text, wkt.begin, length) = '\0';
  return text;
}

const char *ch_format_las_crs(ch_call *call, const cuhash_header *header) {
  if (!header->las) return nullptr;
  ch_las_file_header identity = {};
  memcpy(&identity, header->las, CH_LAS_IDENTITY_BYTES);
  ch_span directory = find_projection_record(header, CH_LAS_GEO_KEYS_ID);
  const char *wkt = copy_wkt(call, find_projection_record(header, CH_LAS_WKT_ID));
  if (wkt && identity.global_encoding & CH_LAS_USES_WKT) return wkt;
  const char *codes = format_epsg_codes(call, directory);
  if (codes || wkt) return codes ? codes : wkt;
  return format_keys(call, directory, find_projection_record(header, GEO_DOUBLES_ID));
}

ch_las_record ch_create_las_crs_record(ch_call *call, const char *crs) {
  if (strchr(crs, '[')) {
    return (ch_las_record){{0, "LASF_Projection", CH_LAS_WKT_ID, strlen(crs) + 1, "WKT"}, crs};
  }
  const char *colon = strchrnul(crs, ':'), *plus = strchrnul(colon, '+');
  int64_t code = *colon ? ch_parse_count((ch_span){colon + 1, plus}) : 0,
          vertical_code = *plus ? ch_parse_count(ch_make_span(plus + 1)) : 0;
  ch_require(call,
             ch_equals_ignoring_case((ch_span){crs, colon}, "EPSG") && is_epsg_code(code) &&
                 (!*plus || is_epsg_code(vertical_code)),
             "crs: WKT, or EPSG:CODE with a code below %d, expected, got '%s'", USER_DEFINED,
             ch_format_excerpt(ch_make_span(crs)).text);
  geo_key *keys = ch_allocate_host_scratch(call, 4, sizeof *keys);
  if (!keys) return (ch_las_record){};
  // Readers resolve the code whichever key holds it, and most geographic ones are in this range.
  bool is_geographic = code >= 4000 && code < 5000;
  uint16_t count = vertical_code ? 3 : 2;
  keys[0] = (geo_key){1, 1, 0, count};
  keys[1] = (geo_key){MODEL_TYPE, 0, 1, is_geographic ? MODEL_GEOGRAPHIC : MODEL_PROJECTED};
  keys[2] = (geo_key){is_geographic ? GEOGRAPHIC_CRS : PROJECTED_CRS, 0, 1, (uint16_t)code};
  keys[3] = (geo_key){VERTICAL_CRS, 0, 1, (uint16_t)vertical_code};
  return (ch_las_record){
      {0, "LASF_Projection", CH_LAS_GEO_KEYS_ID, (count + 1u) * sizeof *keys, "GeoTIFF keys"},
      (const char *)keys};
}
