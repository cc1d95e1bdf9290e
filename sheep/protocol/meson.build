core_sources += files(
  'blocks.cc',
  'data_messages.cc',
  'findings.cc',
  'holder_history.cc',
  'shard_map.cc',
)
