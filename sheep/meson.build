sheep_headers = include_directories('.')

# Everything that the simulator runs too: it reaches the world only through the seams.
core_sources = files('base/log.cc')
# What binds the core to a real host.
host_sources = []
host_dependencies = []

subdir('daemon')
subdir('group')
subdir('nbd')

core = declare_dependency(
  link_with: static_library('core', core_sources, include_directories: sheep_headers, dependencies: common),
  include_directories: sheep_headers,
  dependencies: common,
)
host = declare_dependency(
  link_with: static_library('host', host_sources, cpp_args: version_flag, dependencies: [core, host_dependencies]),
  dependencies: core,
)
