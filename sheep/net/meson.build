core_sources += files(
  'budget.cc',
  'door.cc',
  'framing.cc',
  'link.cc',
  'peers.cc',
  'server.cc',
)
