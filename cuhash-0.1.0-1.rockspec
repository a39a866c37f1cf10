rockspec_format = "3.0"
package = "cuhash"
version = "0.1.0-1"

-- Built from a checkout, with `luarocks make`.
source = { url = "git+file://." }

description = {
  summary = "Exact lookup from integer N-D coordinates to rows, on a GPU or the CPU",
  detailed = "Building needs GCC 16 and CMake 4.4, and for the GPU, CUDA Toolkit 12 or later.",
  license = "MIT",
}

supported_platforms = { "linux" }
dependencies = { "lua >= 5.4, < 5.5" }

build = {
  type = "command",
  build_command = [[cmake -S . -B build-rock -DCUHASH_COMMAND=OFF -DLUA_INCLUDE_DIR="$(LUA_INCDIR)" \
    && cmake --build build-rock --target cuhash_lua --parallel "`nproc`"]],
  install = { lib = { cuhash = "build-rock/lua/cuhash.so" } },
  copy_directories = { "docs" },
}
