unit_sources += files('server_test.cc')
