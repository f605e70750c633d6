# Tests are many and need not be fast, so they are compiled without optimisation.
test_options = ['optimization=0']

subdir('support')
subdir('benchmarks')
subdir('fuzz')

executable('troubled_env', 'system/troubled_env.cc', dependencies: support_dep, override_options: test_options)

host_program = executable('host_program', 'rpcenv/host_program.cc', dependencies: support_dep, override_options: test_options)
worker_program = executable('worker_program', 'workers/worker_program.cc', dependencies: support_dep, override_options: test_options)

# tools/lint checks with this that clang-tidy reports a fault in a file that a unit includes.
planted_fault = custom_target(input: 'planted_fault.cc', output: 'planted_fault_unit.cc', kwargs: unit)
static_library('planted_fault', planted_fault, include_directories: private_includes)

suites = {
  'serialization': files(
    'serialization/address_test.cc',
    'serialization/frames_test.cc',
    'serialization/large_blocks_test.cc',
    'serialization/message_test.cc',
  ),
  'dispatcher': files('dispatcher/idle_workers_test.cc', 'dispatcher/inbox_test.cc', 'dispatcher/poller_test.cc', 'dispatcher/io_loop_test.cc'),
  'transport': files(
    'transport/cork_test.cc',
    'transport/listening_test.cc',
    'transport/resolving_test.cc',
    'transport/security_test.cc',
    'transport/slow_link_test.cc',
    'transport/strangers_test.cc',
    'transport/tls_test.cc',
  ),
  'simulation': files(
    'simulation/cluster_test.cc',
    'simulation/ends_test.cc',
    'simulation/faults_test.cc',
    'simulation/hops_test.cc',
    'simulation/ledger.cc',
    'simulation/member.cc',
    'simulation/promises_test.cc',
    'simulation/refs_test.cc',
    'simulation/run.cc',
    'simulation/simulated.cc',
    'simulation/stats_test.cc',
    'simulation/streams_test.cc',
    'simulation/timers_test.cc',
    'simulation/waits_test.cc',
    'simulation/workers_test.cc',
  ),
  'rpcenv': files(
    'rpcenv/asio_test.cc',
    'rpcenv/back_pressure_test.cc',
    'rpcenv/bounds_test.cc',
    'rpcenv/compatibility_test.cc',
    'rpcenv/context_test.cc',
    'rpcenv/delivery_test.cc',
    'rpcenv/failures_test.cc',
    'rpcenv/files_test.cc',
    'rpcenv/hand_over_test.cc',
    'rpcenv/host_test.cc',
    'rpcenv/lifecycle_test.cc',
    'rpcenv/pairing.cc',
    'rpcenv/peers_test.cc',
    'rpcenv/replies_test.cc',
    'rpcenv/settings_test.cc',
    'rpcenv/stats_test.cc',
    'rpcenv/stops_test.cc',
    'rpcenv/streams_test.cc',
  ),
  'workers': files('workers/processes_test.cc', 'workers/ssh_job_test.cc', 'workers/sshd.cc'),
  'tools': files(
    'tools/command_line_test.cc',
    'tools/docs_test.cc',
    'tools/job_log_test.cc',
    'tools/job_test.cc',
    'tools/shell_client_test.cc',
    'tools/tasks_test.cc',
  ),
}
test_programs = [rpcenv_program, host_program, worker_program]
suite_programs = []
foreach name, sources : suites
  suite = executable(
    name + '_tests',
    custom_target(input: sources, output: name + '_unit.cc', kwargs: unit),
    dependencies: [support_dep, rapidcheck],
    override_options: test_options,
  )
  test(name, suite, depends: [test_programs, examples], env: {'RC_PARAMS': 'seed=1', 'GTEST_FILTER': '-*Ssh*'}, timeout: 1200)
  suite_programs += suite
endforeach
alias_target('suites', suite_programs, test_programs)
alias_target('examples', examples)
