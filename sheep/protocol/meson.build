core_sources += files(
  'blocks.cc',
  'data_messages.cc',
  'findings.cc',
  'holder_history.cc',
  'peering_messages.cc',
  'shard_map.cc',
)
