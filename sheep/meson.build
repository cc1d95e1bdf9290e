sheep_headers = include_directories('.')

# Everything that the simulator runs too: it reaches the world only through the seams.
core_sources = files('base/log.cc')
# What binds the core to a real host.
host_sources = []
host_dependencies = []

subdir('api')
subdir('coding')
subdir('control/catalog')
subdir('control/group')
subdir('control/membership')
subdir('frontend/nbd')
subdir('frontend/nvme')
subdir('host')
subdir('monitor')
subdir('net')
subdir('node')
subdir('proto')
subdir('protocol')
subdir('storage/disks')
subdir('storage/replica')
subdir('storage/store')
subdir('volume')

core_dependencies = [common, isal, admin_messages, findings, peer_messages]
core = declare_dependency(
  link_with: static_library('core', core_sources, include_directories: sheep_headers, dependencies: core_dependencies),
  include_directories: sheep_headers,
  dependencies: core_dependencies,
)
host = declare_dependency(
  link_with: static_library('host', host_sources, cpp_args: version_flag, dependencies: [core, host_dependencies]),
  dependencies: core,
)

executable('sheep', 'main.cc', dependencies: [host, quick_allocator], install: true)
