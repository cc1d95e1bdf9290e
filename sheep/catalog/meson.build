core_sources += files(
  'catalog.cc',
  'cluster_actions.cc',
  'codec.cc',
  'layers.cc',
  'replicator.cc',
  'vdi_actions.cc',
)
