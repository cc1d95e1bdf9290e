peer_protos = files('catalog.proto', 'common.proto', 'membership.proto', 'peering.proto', 'roster.proto', 'safekeeping.proto')
peer_sources = []
peer_headers = []
foreach proto : peer_protos
  generated = custom_target(
    input: proto,
    output: ['@BASENAME@.pb.cc', '@BASENAME@.pb.h'],
    depend_files: peer_protos,
    command: [protoc, '-I', '@CURRENT_SOURCE_DIR@', '--cpp_out', '@OUTDIR@', '@INPUT@'],
  )
  peer_sources += generated
  peer_headers += generated[1]
endforeach

peer_messages = declare_dependency(
  link_with: static_library('peer_messages', peer_sources, dependencies: protobuf, cpp_args: '-w'),
  sources: peer_headers,
  include_directories: include_directories('.', is_system: true),
  dependencies: protobuf,
)
