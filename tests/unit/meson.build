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

# These need nothing of a real host.
test(
  'core',
  executable(
    'core_tests',
    'catalog_test.cc',
    'consensus_test.cc',
    'plumbing_test.cc',
    'property_test.cc',
    'store_test.cc',
    dependencies: [simulator, gtest, rapidcheck],
    override_options: test_options,
  ),
  timeout: 600,
)
