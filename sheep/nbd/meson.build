core_sources += files('handshake.cc', 'request.cc', 'server.cc', 'transmission.cc')
