core_sources += files(
  'check_requests.cc',
  'cluster_requests.cc',
  'context.cc',
  'node_requests.cc',
  'open_vdi.cc',
  'session.cc',
  'status.cc',
  'vdi_listing.cc',
  'vdi_requests.cc',
)
