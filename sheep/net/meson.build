core_sources += files(
  'door.cc',
  'framing.cc',
  'link.cc',
  'peers.cc',
  'server.cc',
)
