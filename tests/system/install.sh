#!/usr/bin/env bash
# Installs the last commit from an archive and from a git URL, and uses each copy as docs/install.md says.
set -euo pipefail

name=install
# shellcheck source=tests/system/scenario.sh
source "$(dirname "$0")/scenario.sh"

check_app() { [[ $("$1") == 'task 1 of app-1' ]] || fail "$1 in $PWD gives the wrong output"; }

new_consumer() {
  mkdir "$work/$1"
  cd "$work/$1"
  cp "$source"/tools/examples/registry.{cc,capnp} .
}

# install_from FOLDER static|shared. With the options of tools/test added, ccache has every object from that build.
install_from() (
  cd "$1"
  commands=$(block docs/install.md sh | sed "/^meson setup/s/\$/ -Dwerror=true -Ddefault_library=$2/")
  CCACHE_DIR=$(ccache --get-config cache_dir) HOME=$work/home quietly bash -ec "$commands"
  mv "$work/home/.local" "$work/$2"
)

# ccache cannot have a subproject's objects, so they are compiled beside the rest.
new_consumer meson
block docs/install.md meson >meson.build
mkdir subprojects
block docs/install.md ini | sed "s|URL_OF_YOUR_CLONE|file://$source|" >subprojects/rpcenv.wrap
quietly meson setup build --force-fallback-for=rpcenv -Ddebug=false
cd "$work"
start subproject ninja -C meson/build -j 1 app
subproject_build=$!

git clone -q "file://$source" clone
install_from clone shared
quietly meson dist -C clone/build/install --no-tests
tar -xf clone/build/install/meson-dist/rpcenv-*.tar.xz --one-top-level=archive --strip-components=1
install_from archive static

# With no options, and no RapidCheck to be found.
mkdir packages
for folder in $(pkg-config --variable=pc_path pkg-config | tr : ' '); do
  [[ ! -d $folder ]] || find "$folder" -name '*.pc' ! -name 'rapidcheck*' -exec cp -n {} packages \;
done
CMAKE=false PKG_CONFIG_LIBDIR=$PWD/packages quietly meson setup plain archive
[[ -d plain/tools && ! -d plain/tests ]] || fail 'without RapidCheck the tests are not skipped'

version=$(static/bin/rpcenv --version | cut -d ' ' -f 2)
[[ $(readelf -d shared/lib/librpcenv.so) == *"[librpcenv.so.$version]"* ]] || fail 'the soname lacks the release'
quietly capnp compile -ocapnp -I static/include static/include/rpcenv/wire/{frame,internal,stats}.capnp
rm -rf clone archive

for kind in shared static; do
  prefix=$work/$kind
  [[ $(echo 'echo ran' | "$prefix/bin/rpcenv" driver --tasks - --local-executors 1 2>/dev/null) == ran ]] || fail "the $kind program runs no job"

  new_consumer "plain-$kind"
  PKG_CONFIG_PATH=$prefix/lib/pkgconfig quietly bash -ec "$(block docs/install.md bash)"
  LD_LIBRARY_PATH=$prefix/lib check_app ./app

  new_consumer "cmake-$kind"
  block docs/install.md cmake >CMakeLists.txt
  quietly cmake -B build -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
  quietly cmake --build build
  check_app build/app

  new_consumer "query-$kind"
  block docs/streams.md capnp >query.capnp
  block docs/streams.md cpp >query.cc
  PKG_CONFIG_PATH=$prefix/lib/pkgconfig quietly bash -ec "$(block docs/install.md bash | sed s/registry/query/g)"
  [[ $(LD_LIBRARY_PATH=$prefix/lib ./app | xargs) == '1000 rows 403 not yours' ]] || fail 'the query gives the wrong output'

  new_consumer "sim-$kind"
  cp "$source"/tools/examples/failover{.h,_test.cc} .
  PKG_CONFIG_PATH=$prefix/lib/pkgconfig quietly bash -ec "$(block docs/testing.md bash)"
  LD_LIBRARY_PATH=$prefix/lib quietly ./failover_test
  printf '%s\n' 'cmake_minimum_required(VERSION 3.18)' 'project(test CXX)' "$(block docs/testing.md cmake)" >CMakeLists.txt
  quietly cmake -B build -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
  quietly cmake --build build
  quietly build/failover_test
done

# A schema from a folder beside the project's, and a package that says nothing even when it cannot be used.
new_consumer elsewhere
mkdir app
mv registry.cc app
block docs/install.md cmake | sed 's|registry.capnp|../registry.capnp|' >app/CMakeLists.txt
quietly cmake -S app -B build -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
quietly cmake --build build
check_app build/app
printf '%s\n' 'cmake_minimum_required(VERSION 3.18)' 'project(quiet CXX)' 'find_package(rpcenv QUIET)' >CMakeLists.txt
for packages in "$(pkg-config --variable=pc_path pkg-config)" /nonexistent; do
  rm -rf quiet
  PKG_CONFIG_LIBDIR=$packages quietly cmake -B quiet -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
  grep -iE 'rpcenv|pkg' "$work/last.log" && fail 'find_package(rpcenv QUIET) is not quiet'
done

cd "$work/meson"
wait "$subproject_build" || fail "the subproject does not build: $(cat "$work/subproject.out")"
check_app build/app
[[ $(meson introspect build --targets | grep -o '"type": "executable"' | wc -l) == 1 ]] || fail 'the subproject builds programs'

cd "$work/plain-static"
read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags rpcenv)
compile=(g++ -std=c++20 -Wall -Wextra -Werror -fsyntax-only "${flags[@]}" -xc++)
find "$prefix/include" -name '*.h' -printf '%P\n' | quietly xargs -P "$(nproc)" -I HEADER "${compile[@]}" -include HEADER /dev/null

"${compile[@]}" - 2>errors <<'END' && fail 'a wrong reply type compiles'
#include <rpcenv/rpcenv.h>
#include "registry.capnp.h"
void answer(rpcenv::RpcCallContext<Register> call) { call.reply(rpcenv::make_message<Launch>()); }
END
if ! grep -q 'wrong type for this reply' errors || (($(wc -l <errors) > 12)); then fail "a wrong reply type gives: $(cat errors)"; fi

# Another Boost, as far as its version goes, and macros that change Asio's layouts.
mkdir -p other/boost
printf '#define BOOST_VERSION 109900\n' >other/boost/version.hpp
read -ra libraries < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --libs rpcenv)
for difference in -Iother -DBOOST_ASIO_{ENABLE_HANDLER_TRACKING,DISABLE_THREADS,DISABLE_EPOLL,USE_TS_EXECUTOR_AS_DEFAULT}; do
  g++ -std=c++20 -O1 -ffunction-sections -Wl,--gc-sections "$difference" "${flags[@]}" "$source/tools/examples/hello.cc" \
    "${libraries[@]}" -o mixed 2>errors && fail "a program with $difference links"
  grep -q boost_version_and_asio_macros errors || fail "$difference gives: $(head errors)"
done
echo 'install: ok' >&2
