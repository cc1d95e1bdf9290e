core_sources += files(
  'contexts.cc',
  'handshake.cc',
  'opening.cc',
  'request.cc',
  'server.cc',
  'transmission.cc',
)
