core_sources += files(
  'accept_policy.cc',
  'budget.cc',
  'framing.cc',
  'link.cc',
  'peers.cc',
  'server.cc',
)
