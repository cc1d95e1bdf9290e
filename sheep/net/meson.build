core_sources += files(
  'framing.cc',
  'link.cc',
  'peers.cc',
  'server.cc',
)
