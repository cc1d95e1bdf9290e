simulator_sources = files(
  'checks/audit.cc',
  'checks/copies.cc',
  'checks/exposure.cc',
  'checks/history.cc',
  'checks/inventory.cc',
  'checks/linearizability.cc',
  'checks/memory.cc',
  'cluster/client.cc',
  'cluster/cluster.cc',
  'cluster/line.cc',
  'cluster/machine.cc',
  'cluster/narrator.cc',
  'cluster/operator.cc',
  'random/attributes.cc',
  'random/commands.cc',
  'random/disasters.cc',
  'random/faults.cc',
  'random/final_reading.cc',
  'random/images.cc',
  'random/ledger.cc',
  'random/losses.cc',
  'random/model.cc',
  'random/repairs.cc',
  'random/restore.cc',
  'random/trial.cc',
  'random/workload.cc',
  'world/connection.cc',
  'world/file.cc',
  'world/folders.cc',
  'world/group.cc',
  'world/host.cc',
  'world/network.cc',
  'world/table.cc',
  'world/world.cc',
)
simulator = declare_dependency(
  link_with: static_library('simulator', simulator_sources, include_directories: test_headers, dependencies: core),
  include_directories: test_headers,
  dependencies: core,
)

# A fifth of a run would go into malloc. Sanitizers bring their own.
quick_allocator = []
if get_option('b_sanitize') == 'none'
  quick_allocator = declare_dependency(link_args: ['-Wl,--no-as-needed', '-lmimalloc', '-Wl,--as-needed'])
endif

test(
  'random-faults',
  executable('simulate', 'random/main.cc', dependencies: [simulator, quick_allocator]),
  args: ['--seed', '1', '--runs', '200'],
  timeout: 600,
)

test(
  'scenarios',
  executable(
    'scenarios',
    'scenarios/corruption_test.cc',
    'scenarios/data_test.cc',
    'scenarios/detector_test.cc',
    'scenarios/disk_test.cc',
    'scenarios/late_write_test.cc',
    'scenarios/level_test.cc',
    'scenarios/lost_test.cc',
    'scenarios/health_test.cc',
    'scenarios/membership_test.cc',
    'scenarios/peering_test.cc',
    'scenarios/recovery_test.cc',
    'scenarios/scale_test.cc',
    'scenarios/simulator_test.cc',
    'scenarios/site.cc',
    'scenarios/space_test.cc',
    'scenarios/slowness_test.cc',
    'scenarios/story.cc',
    dependencies: [simulator, gtest],
    override_options: test_options,
  ),
  timeout: 600,
)
