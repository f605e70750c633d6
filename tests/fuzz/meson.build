# tools/fuzz builds the fuzzers with clang, and runs them. Any compiler builds a program that replays each one's corpus.
fuzz_dep = declare_dependency(include_directories: private_includes, dependencies: [rpcenv_dep, fmt])
replay_main = static_library('replay', 'replay.cc', 'input.cc', dependencies: fuzz_dep, override_options: test_options)

replays = []
foreach name : ['address', 'frames', 'message', 'properties', 'session']
  replays += executable('replay_' + name, name + '.cc', link_with: replay_main, dependencies: fuzz_dep, override_options: test_options)
  if cpp.get_id() == 'clang'
    executable('fuzz_' + name, name + '.cc', 'input.cc', link_args: '-fsanitize=fuzzer', dependencies: fuzz_dep, build_by_default: false)
  endif
endforeach
alias_target('replays', replays)
