host_sources += files(
  'arguments.cc',
  'background.cc',
  'daemon.cc',
  'log_file.cc',
  'options.cc',
  'pid_file.cc',
  'process.cc',
  'rocks_table.cc',
  'store.cc',
  'store_directory.cc',
)
host_dependencies += [cli11, rocksdb, spdlog, systemd]
