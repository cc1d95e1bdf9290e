core_sources += files(
  'node.cc',
  'router.cc',
)
