unit_sources = files('units_test.cc')

subdir('host')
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

# These run on simulated time.
test(
  'core',
  executable(
    'core_tests',
    'catalog_test.cc',
    'coding_test.cc',
    'consensus_test.cc',
    'disk_placement_test.cc',
    'layer_tree_test.cc',
    'naming_test.cc',
    'plumbing_test.cc',
    'property_test.cc',
    'replication_test.cc',
    'shared_map_test.cc',
    'store/extents_test.cc',
    'store/journal_damage_test.cc',
    'store/migration_test.cc',
    'store/power_cut_test.cc',
    'store/room_test.cc',
    'store/store_test.cc',
    dependencies: [host, simulator, gtest, rapidcheck, rocksdb],
    override_options: test_options,
  ),
  timeout: 600,
)

# Apart from the others, so that it builds quickly under ThreadSanitizer.
test(
  'threads',
  executable(
    'thread_tests',
    'thread_test.cc',
    'worker_test.cc',
    dependencies: [common, gtest],
    override_options: test_options,
  ),
)

test(
  'repository',
  executable(
    'repository_tests',
    'repository_test.cc',
    dependencies: [repository, gtest],
    override_options: test_options,
  ),
  timeout: 600,
)
