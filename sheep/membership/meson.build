core_sources += files(
  'attendance.cc',
  'codec.cc',
  'consensus.cc',
  'detector.cc',
  'electorate.cc',
  'epoch_log.cc',
  'situation.cc',
)
