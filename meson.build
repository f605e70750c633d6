project(
  'rpcenv',
  'cpp',
  version: '0.3.0',
  license: 'Apache-2.0',
  meson_version: '>= 1.0.0',
  default_options: ['cpp_std=c++20', 'warning_level=2', 'buildtype=release', 'default_library=static', 'pkgconfig.relocatable=true'],
)

# As a subproject, only the library is built unless more is asked for.
tools_option = get_option('tools').disable_auto_if(meson.is_subproject())
tests_option = get_option('tests').disable_auto_if(meson.is_subproject())

cpp = meson.get_compiler('cpp')
# Asio uses fences, which ThreadSanitizer does not model and g++ warns of.
if get_option('b_sanitize') == 'thread'
  add_project_arguments(cpp.get_supported_arguments('-Wno-tsan'), language: 'cpp')
endif
# The code knows of a sanitizer by g++'s macro for it.
foreach sanitizer : ['address', 'thread']
  if cpp.get_id() == 'clang' and get_option('b_sanitize').contains(sanitizer)
    add_project_arguments('-D__SANITIZE_@0@__'.format(sanitizer.to_upper()), language: 'cpp')
  endif
endforeach

threads = dependency('threads')
# Not as a system dependency: that would put -isystem /usr/include in the pkg-config file, which breaks <cstdlib>.
boost = dependency('boost', version: '>= 1.81', fallback: ['boost', 'boost_dep'])
capnp = dependency('capnp', version: '>= 0.9.2', include_type: 'system')
capnp_json = dependency('capnp-json', include_type: 'system')
# From 0.7 it may have only a CMake package.
glog = dependency('libglog', 'glog', version: '>= 0.6', include_type: 'system', required: false, allow_fallback: false)
if not glog.found() or 'glog' in get_option('force_fallback_for')
  cmake = import('cmake')
  glog_options = cmake.subproject_options()
  glog_options.add_cmake_defines({'BUILD_SHARED_LIBS': false, 'BUILD_TESTING': false, 'WITH_GFLAGS': false, 'WITH_UNWIND': false})
  glog_options.set_override_option('werror', 'false')
  glog_options.set_install(false)
  glog = cmake.subproject('glog', options: glog_options).dependency('glog', include_type: 'system')
endif
fmt = dependency('fmt', version: '>= 9.1', include_type: 'system')
openssl = dependency('openssl', version: '>= 3.0', include_type: 'system')

schema_dir = meson.current_source_dir() / 'serialization/include'
capnp_compile = [
  find_program('capnp'),
  'compile',
  '--output=' + find_program('capnpc-c++').full_path() + ':@OUTDIR@',
  '--import-path=' + schema_dir,
  '--src-prefix=@CURRENT_SOURCE_DIR@',
  '@INPUT@',
]

# Most of the time to compile a file goes into its headers, so sources are compiled in units. A unit is a generated file
# that includes its inputs. Meson's own unity files have absolute paths, which ccache cannot share between checkouts.
write_unit = ['sh', '-c', 'realpath --relative-to "$@" | sed "s|.*|#include <&>  // NOLINT(bugprone-suspicious-include)|"', 'sh']
unit = {'command': [write_unit, meson.project_source_root(), '@INPUT@'], 'capture': true}

library_sources = []
subdir('serialization')
subdir('dispatcher')
subdir('transport')
subdir('rpcenv')

# Left to itself, a build skips the tests if their packages are missing.
gtest = dependency('gtest_main', include_type: 'system', required: tests_option)
gmock = dependency('gmock', include_type: 'system', required: tests_option)
rapidcheck = dependency('rapidcheck', include_type: 'system', required: tests_option)
protobuf = dependency('protobuf', include_type: 'system', required: tests_option)
tests_option = tests_option.require(gtest.found() and gmock.found() and rapidcheck.found() and protobuf.found())
tests_option = tests_option.require(tools_option.allowed(), error_message: 'the tests need the tools')

if tools_option.allowed()
  subdir('tools')
endif
if tests_option.allowed()
  subdir('tests')
endif
