simulator_sources = files(
  'checks/audit.cc',
  'checks/copies.cc',
  'checks/history.cc',
  'checks/inventory.cc',
  'checks/linearizability.cc',
  'checks/memory.cc',
  'cluster/client.cc',
  'cluster/cluster.cc',
  'cluster/machine.cc',
  'cluster/narrator.cc',
  'cluster/operator.cc',
  'random/faults.cc',
  'random/images.cc',
  'random/ledger.cc',
  'random/rot.cc',
  'random/trial.cc',
  'random/workload.cc',
  'world/connection.cc',
  'world/file.cc',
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

test(
  'random-faults',
  executable('simulate', 'random/main.cc', dependencies: simulator),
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
    'scenarios/membership_test.cc',
    'scenarios/peering_test.cc',
    'scenarios/recovery_test.cc',
    'scenarios/simulator_test.cc',
    'scenarios/story.cc',
    dependencies: [simulator, gtest],
    override_options: test_options,
  ),
  timeout: 600,
)
