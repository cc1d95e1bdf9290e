core_sources += files(
  'disk.cc',
  'disk_monitor.cc',
  'disk_placement.cc',
  'disk_set.cc',
  'homes.cc',
  'intake.cc',
  'roster.cc',
  'shard_assigner.cc',
  'shard_router.cc',
)
