core_sources += files(
  'gathering.cc',
  'generation.cc',
  'messages.cc',
  'policy.cc',
  'reed_solomon.cc',
)
