subdir('runtime')

dispatcher_sources = files('inbox.cc', 'message_loop.cc', 'message_loops.cc', 'loop_worker.cc')
