unit_sources += files('crowd_test.cc', 'handshake_test.cc', 'transmission_test.cc')
