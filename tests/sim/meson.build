world_sources = files(
  'world/connection.cc',
  'world/file.cc',
  'world/group.cc',
  'world/host.cc',
  'world/network.cc',
  'world/table.cc',
  'world/world.cc',
)
simulator = declare_dependency(
  link_with: static_library('simulator', world_sources, include_directories: test_headers, dependencies: core),
  include_directories: test_headers,
  dependencies: core,
)
