# shellcheck shell=bash
# What the scripts share. It moves to the project's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Debug information names the build's folder. Without this, no two checkouts would share a sanitizer's objects.
export CCACHE_NOHASHDIR=1

build_packages=(g++ meson ninja-build pkg-config ccache libboost1.81-dev capnproto libcapnp-dev libgoogle-glog-dev
  libfmt-dev libssl-dev libcli11-dev)
test_packages=(cmake libgtest-dev libgmock-dev librapidcheck-dev libprotobuf-dev openssl bsdutils parallel strace)

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

is_debian_12() { grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release; }

# Installs those of the given Debian 12 packages that are missing. Elsewhere it only names them.
need() {
  if ! is_debian_12; then
    echo "This is not Debian 12, so nothing is installed. You need the equivalents of: $*" >&2
    return
  fi
  local package missing=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}" >&2
  as_root apt-get update -qq >&2
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "${missing[@]}" >&2
}

# configure NAME [MESON OPTION...] sets up build/NAME, or brings its options up to date.
configure() {
  local folder=build/$1
  shift
  if [[ -f $folder/build.ninja ]]; then meson configure "$folder" "$@"; else meson setup "$folder" "$@"; fi >&2
}

# build NAME [TARGET...]. A compiler may take a gigabyte, so there is one for each core and no more.
build() {
  local folder=build/$1
  shift
  ninja -C "$folder" -j "$(nproc)" "$@" >&2
}

need_build() { need "${build_packages[@]}"; }

configure_release() {
  need "${build_packages[@]}" "${test_packages[@]}"
  configure release -Dtests=enabled -Dwerror=true
}

# configure_sanitized NAME SANITIZERS OPTIMIZATION [COMPILER FLAGS]. clang takes half of g++'s time to build with them.
# Version 14 cannot compile a coroutine with the function sanitizer.
configure_sanitized() {
  need "${build_packages[@]}" "${test_packages[@]}" clang-14 libclang-rt-14-dev lld-14
  CXX='ccache clang++-14' CXX_LD=lld-14 configure "$1" -Dtests=enabled -Dwerror=true -Db_sanitize="$2" -Doptimization="$3" \
    -Db_lundef=false -Dcpp_args="-g1 -fno-sanitize=function ${4:-}"
}
