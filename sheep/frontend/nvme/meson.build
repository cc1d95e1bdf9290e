core_sources += files(
  'authentication.cc',
  'controller.cc',
  'io_queue.cc',
  'link.cc',
  'pages.cc',
  'server.cc',
)
