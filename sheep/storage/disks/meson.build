core_sources += files(
  'dealer.cc',
  'dealing.cc',
  'disk.cc',
  'disk_set.cc',
  'homes.cc',
  'intake.cc',
  'roster.cc',
  'shard_router.cc',
  'steward.cc',
)
