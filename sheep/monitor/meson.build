host_sources += files(
  'html.cc',
  'http_server.cc',
  'metrics.cc',
  'monitor.cc',
  'snapshot.cc',
  'status_page.cc',
  'usage_sections.cc',
)
host_dependencies += dependency('libmicrohttpd').partial_dependency(link_args: true, links: true)
