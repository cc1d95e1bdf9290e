core_sources += files('catalog.cc', 'codec.cc', 'replicator.cc')
