core_sources += files(
  'chain.cc',
  'comparison.cc',
  'gateway.cc',
  'gateways.cc',
  'housekeeper.cc',
  'moving.cc',
  'open_volume.cc',
  'ownership.cc',
  'range_lock.cc',
  'reader.cc',
  'shared_vdi.cc',
  'writer.cc',
)
