core_sources += files('handshake.cc', 'opening.cc', 'request.cc', 'server.cc', 'transmission.cc')
