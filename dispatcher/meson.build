library_sources += files('dispatcher.cc', 'inbox.cc', 'message_loop.cc')
