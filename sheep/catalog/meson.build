core_sources += files(
  'catalog.cc',
  'cluster_actions.cc',
  'codec.cc',
  'gap.cc',
  'layers.cc',
  'replicator.cc',
  'vdi_actions.cc',
  'vetting.cc',
  'work_actions.cc',
)
