unit_sources = files('units_test.cc')

subdir('daemon')
subdir('group')
subdir('nbd')

test(
  'unit',
  executable(
    'unit_tests',
    unit_sources,
    include_directories: test_headers,
    dependencies: [host, gtest, rapidcheck],
    override_options: test_options,
  ),
  timeout: 600,
)
