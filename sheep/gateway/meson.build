core_sources += files(
  'chain.cc',
  'disk.cc',
  'gateway.cc',
  'housekeeper.cc',
  'open_volume.cc',
  'ownership.cc',
  'range_lock.cc',
  'reader.cc',
  'writer.cc',
)
