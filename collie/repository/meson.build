repository_proto = custom_target(
  input: 'repository.proto',
  output: ['repository.pb.cc', 'repository.pb.h'],
  command: [protoc, '-I', '@CURRENT_SOURCE_DIR@', '--cpp_out', '@OUTDIR@', '@INPUT@'],
)
repository_messages = declare_dependency(
  link_with: static_library('repository_messages', repository_proto, dependencies: protobuf, cpp_args: '-w'),
  sources: repository_proto[1],
  include_directories: include_directories('.', is_system: true),
  dependencies: protobuf,
)

repository_library = static_library(
  'repository',
  'bucket_store.cc',
  'compaction.cc',
  'folder_store.cc',
  'http.cc',
  'image_reader.cc',
  'image_writer.cc',
  'label.cc',
  'layout.cc',
  'log.cc',
  'presence.cc',
  'prune.cc',
  'records.cc',
  'repository.cc',
  'retention.cc',
  'seal.cc',
  'survey.cc',
  'verify.cc',
  include_directories: collie_headers,
  dependencies: [
    common,
    gnutls,
    repository_messages,
    dependency('libcurl'),
    dependency('libzstd'),
    dependency('pugixml'),
  ],
)
repository = declare_dependency(
  link_with: repository_library,
  include_directories: collie_headers,
  dependencies: [common, repository_messages],
)
