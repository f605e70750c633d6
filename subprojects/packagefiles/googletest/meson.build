project('googletest', 'cpp', version: '1.12.1', default_options: ['warning_level=0', 'werror=false'])

threads = dependency('threads')
headers = include_directories('googletest/include', 'googlemock/include')
gmock = static_library(
  'gmock',
  'googletest/src/gtest-all.cc',
  'googlemock/src/gmock-all.cc',
  include_directories: [headers, include_directories('googletest', 'googlemock')],
  dependencies: threads,
)
gmock_dep = declare_dependency(link_with: gmock, include_directories: headers, dependencies: threads)

gtest_main = static_library('gtest_main', 'googletest/src/gtest_main.cc', dependencies: gmock_dep)
gtest_main_dep = declare_dependency(link_with: gtest_main, dependencies: gmock_dep)
