#include "src/io/laz_stream.h"

#include <algorithm>
#include <istream>
#include <new>
#include <sstream>

namespace {

class InputBuffer : public std::streambuf {
 public:
  InputBuffer(ch_stream_read_function *read, void *user_data, uint64_t size)
      : read_(read), user_(user_data), size_(size) {}

 protected:
  int_type underflow() override {
    size_t count = std::min<uint64_t>(sizeof buffer_, size_ - end_offset_);
    if (count == 0 || !read_(user_, end_offset_, buffer_, count)) return traits_type::eof();
    end_offset_ += count;
    setg(buffer_, buffer_, buffer_ + count);
    return traits_type::to_int_type(*buffer_);
  }

  pos_type seekoff(off_type distance, std::ios::seekdir origin, std::ios::openmode) override {
    uint64_t current = end_offset_ - static_cast<uint64_t>(egptr() - gptr());
    uint64_t base = origin == std::ios::beg ? 0 : origin == std::ios::end ? size_ : current;
    uint64_t offset = base + static_cast<uint64_t>(distance);
    if (offset > size_) return off_type(-1);
    if (offset != current) {
      end_offset_ = offset;
      setg(buffer_, buffer_, buffer_);
    }
    return static_cast<off_type>(offset);
  }

  pos_type seekpos(pos_type position, std::ios::openmode mode) override {
    return seekoff(position, std::ios::beg, mode);
  }

 private:
  ch_stream_read_function *read_;
  void *user_;
  uint64_t size_;
  uint64_t end_offset_ = 0;  // the file offset of egptr()
  char buffer_[32 << 10];
};

}  // namespace

struct ch_laz_stream {
  InputBuffer buffer;
  std::istream stream{&buffer};
};

size_t ch_get_laz_stream_size() { return sizeof(ch_laz_stream); }

ch_laz_stream *ch_construct_laz_stream(void *memory, ch_stream_read_function *read, void *user_data,
                                       uint64_t size) {
  return new (memory) ch_laz_stream{{read, user_data, size}};
}

void ch_destroy_laz_stream(ch_laz_stream *stream) { stream->~ch_laz_stream(); }

bool ch_open_laz_stream(ch_laz_stream *stream, void *open_function, void *laszip_handle) {
  auto open_reader = reinterpret_cast<int (*)(void *, std::istream &, int *)>(open_function);
  int is_compressed = 0;
  stream->stream.clear();
  stream->stream.seekg(0);
  return open_reader(laszip_handle, stream->stream, &is_compressed) == 0;
}

struct ch_laz_output {
  std::ostringstream stream;
};

ch_laz_output *ch_open_laz_output(void *open_function, void *laszip_handle) {
  auto open_writer = reinterpret_cast<int (*)(void *, std::ostream &, int, int)>(open_function);
  constexpr int compresses = 1, omits_header = 1;
  auto *output = new (std::nothrow) ch_laz_output;
  if (output && open_writer(laszip_handle, output->stream, compresses, omits_header) == 0) {
    return output;
  }
  delete output;
  return nullptr;
}

const char *ch_get_laz_output_bytes(const ch_laz_output *output, size_t *size) {
  *size = output->stream.view().size();
  return output->stream.good() ? output->stream.view().data() : nullptr;
}

void ch_destroy_laz_output(ch_laz_output *output) { delete output; }
