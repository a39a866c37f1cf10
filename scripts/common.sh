# Sourced by the scripts in this directory: finds the checkout, installs packages and builds.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${CUHASH_BUILD:-$root/build}

# GCC 16 and CMake 4.4 are not among them, because Debian's are older.
build_packages=(ninja-build pkgconf lua5.4 liblua5.4-dev lua-argparse libxxhash-dev
  libfast-float-dev liblzf-dev libpng-dev libcbor-dev libzstd-dev libedit-dev libdlpack-dev
  libassimp-dev)
test_packages=(lua-busted luajit make python3-numpy libmpich-dev mpich)
benchmark_packages=(libboost1.81-dev libnanoflann-dev liboctomap-dev libmpich-dev mpich)

# Installs the named Debian packages that are missing. Does nothing on a system without dpkg.
install_packages() {
  command -v dpkg-query >/dev/null || return 0
  local package missing=() sudo_prefix=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing Debian packages: ${missing[*]}" >&2
  ((EUID == 0)) || sudo_prefix=(sudo)
  "${sudo_prefix[@]}" apt-get update -qq >&2
  "${sudo_prefix[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" >&2
}

# Installs LASzip, for .laz, from conda-forge into .tools. Does nothing without micromamba, or if
# the system or a prefix has LASzip. A failure leaves a build without .laz.
install_laszip() {
  local prefix prefixes action=create
  IFS=: read -ra prefixes <<<"$CMAKE_PREFIX_PATH:/usr:/usr/local"
  for prefix in "${prefixes[@]}"; do
    [[ ! -f $prefix/include/laszip/laszip_api.h ]] || return 0
  done
  command -v micromamba >/dev/null || return 0
  echo "Installing LASzip in $root/.tools" >&2
  [[ ! -d $root/.tools/conda-meta ]] || action=install
  micromamba "$action" -y -q -p "$root/.tools" -c conda-forge laszip >/dev/null ||
    echo "LASzip could not be installed; building without .laz." >&2
}

# Usage: build_target DIRECTORY TARGET [-DOPTION=VALUE...]. Configures only if an option is new, and
# prints only if something fails.
build_target() {
  local directory=$1 target=$2 option needs_configure=
  shift 2
  command -v cmake >/dev/null || { echo "cuhash needs CMake 4.4 and GCC 16; cmake is not on PATH." >&2 && return 1; }
  mkdir -p "$directory"
  local -x CMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH:+$CMAKE_PREFIX_PATH:}$root/.tools
  if ! grep -qs '^CUHASH_LASZIP_INCLUDE:PATH=/' "$directory/CMakeCache.txt"; then
    install_laszip
    [[ ! -d $root/.tools/include/laszip ]] || needs_configure=1
  fi
  if [[ ! -f $directory/build.ninja && ! -f $directory/Makefile ]]; then
    needs_configure=1
    set -- -DCUHASH_ALL_GPUS=OFF "$@"
  fi
  for option in "$@"; do
    option=${option#-D}
    grep -qs "^${option%%=*}:[A-Z]*=${option#*=}\$" "$directory/CMakeCache.txt" || needs_configure=1
  done
  (
    flock 9
    {
      [[ -z $needs_configure ]] || CMAKE_GENERATOR=Ninja cmake -S "$root" -B "$directory" "$@"
    } >"$directory/build.log" 2>&1 && cmake --build "$directory" --target "$target" >>"$directory/build.log" 2>&1
  ) 9>"$directory/build.lock" || {
    cat "$directory/build.log" >&2
    return 1
  }
}

announce_first_build() {
  [[ -f $build/lua/cuhash.so ]] || echo "Building in $build; the first time takes a few minutes." >&2
}

# Runs Lua with the module, and the modules of scripts/, on its path.
run_lua() {
  export LUA_CPATH_5_4="$build/lua/?.so;$build/benchmark/?.so;${LUA_CPATH_5_4:-${LUA_CPATH:-;}}"
  export LUA_PATH_5_4="$root/scripts/?.lua;${LUA_PATH_5_4:-${LUA_PATH:-;}}"
  exec lua5.4 "$@"
}
