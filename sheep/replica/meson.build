core_sources += files(
  'data_messages.cc',
  'data_service.cc',
  'holder.cc',
  'leader.cc',
  'mender.cc',
  'peering.cc',
  'recovery.cc',
  'replica.cc',
  'shard_map.cc',
  'sweeper.cc',
  'term.cc',
  'transfer.cc',
)
