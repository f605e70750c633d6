# With g++ they are only compiled, so that they do not rot. tools/fuzz builds them with clang and runs them.
foreach name : ['address', 'frames', 'message', 'properties', 'session']
  arguments = {'sources': [name + '.cc', 'input.cc'], 'include_directories': private_includes, 'dependencies': [rpcenv_dep, fmt]}
  if cpp.get_id() == 'clang'
    executable('fuzz_' + name, link_args: '-fsanitize=fuzzer', build_by_default: false, kwargs: arguments)
  else
    static_library('fuzz_' + name, override_options: test_options, kwargs: arguments)
  endif
endforeach
