unit_sources += files('handshake_test.cc', 'transmission_test.cc')
