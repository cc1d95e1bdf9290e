core_sources += files(
  'blocks.cc',
  'data_messages.cc',
  'findings.cc',
  'shard_map.cc',
)
