core_sources += files(
  'check_requests.cc',
  'cluster_requests.cc',
  'context.cc',
  'lost_ranges.cc',
  'node_requests.cc',
  'open_vdi.cc',
  'room.cc',
  'session.cc',
  'status.cc',
  'upgrade_request.cc',
  'vdi_listing.cc',
  'vdi_requests.cc',
)
