// The baseline of writing LAZ: LASzip's own writer, given finished records of point format 1.
#include <fcntl.h>
#include <laszip_api.h>
#include <lauxlib.h>
#include <string.h>
#include <unistd.h>

// Byte offsets in a LAS 1.2 header, and in a point record.
enum { DATA_OFFSET = 96, POINT_COUNT = 107, SCALES = 131, GPS_TIME = 20, RECORD_BYTES = 28 };

// Takes a path, and the address of the bytes of a LAS file.
static int compress_file(lua_State *L) {
  const char *path = luaL_checkstring(L, 1), *las = lua_touserdata(L, 2);
  laszip_POINTER writer;
  laszip_header_struct *header;
  laszip_point_struct *point;
  if (laszip_create(&writer) || laszip_get_header_pointer(writer, &header)) return 0;
  uint32_t offset;
  memcpy(&offset, las + DATA_OFFSET, sizeof offset);
  memcpy(&header->number_of_point_records, las + POINT_COUNT, sizeof(uint32_t));
  memcpy((char *)header + offsetof(laszip_header_struct, x_scale_factor), las + SCALES,
         6 * sizeof(double));
  header->point_data_format = 1;
  header->point_data_record_length = RECORD_BYTES;
  int failed = laszip_open_writer(writer, path, 1) || laszip_get_point_pointer(writer, &point);
  const char *record = las + offset;
  for (uint32_t i = 0; !failed && i < header->number_of_point_records; i++) {
    memcpy(point, record, GPS_TIME);
    memcpy(&point->gps_time, record + GPS_TIME, sizeof point->gps_time);
    failed = laszip_write_point(writer);
    record += RECORD_BYTES;
  }
  failed |= laszip_close_writer(writer);
  laszip_destroy(writer);
  int file = open(path, O_RDONLY);
  lua_pushboolean(L, !failed && file >= 0 && fsync(file) == 0);
  if (file >= 0) close(file);
  return 1;
}

int luaopen_peers_laszip(lua_State *L) {
  lua_pushcfunction(L, compress_file);
  return 1;
}
