host_sources += files(
  'arguments.cc',
  'background.cc',
  'config_file.cc',
  'daemon.cc',
  'descriptors.cc',
  'log_file.cc',
  'options.cc',
  'pid_file.cc',
  'process.cc',
  'rocks_table.cc',
  'spare_space.cc',
  'store.cc',
  'store_directory.cc',
  'table_files.cc',
  'table_log.cc',
  'write_count.cc',
)
host_dependencies += [cli11, rocksdb, spdlog, systemd]
