host_sources += files(
  'announcement.cc',
  'corosync.cc',
  'cpg_link.cc',
  'drivers.cc',
  'local.cc',
  'local_directory.cc',
  'process_watch.cc',
  'reporter.cc',
  'wakeups.cc',
)
host_dependencies += [dependency('libcpg'), dependency('libcorosync_common')]
