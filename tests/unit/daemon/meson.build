unit_sources += files('options_test.cc', 'store_test.cc')
