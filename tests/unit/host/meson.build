unit_sources += files(
  'config_test.cc',
  'options_test.cc',
  'store_test.cc',
  'table_damage_test.cc',
  'uring_file_test.cc',
)
