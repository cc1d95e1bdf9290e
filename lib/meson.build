admin_proto = custom_target(
  input: 'proto/admin.proto',
  output: ['admin.pb.cc', 'admin.pb.h'],
  command: [protoc, '-I', '@CURRENT_SOURCE_DIR@/proto', '--cpp_out', '@OUTDIR@', '@INPUT@'],
)
admin_messages = declare_dependency(
  link_with: static_library('admin_messages', admin_proto, dependencies: protobuf, cpp_args: '-w'),
  sources: admin_proto[1],
  include_directories: include_directories('.', is_system: true),
  dependencies: protobuf,
)

common_library = static_library(
  'sheepfold',
  'async/scheduler.cc',
  'async/sync.cc',
  'async/task.cc',
  'base/address.cc',
  'base/buffer.cc',
  'base/error.cc',
  'base/hash.cc',
  'base/ids.cc',
  'base/units.cc',
  'cluster/epoch_record.cc',
  'cluster/placement.cc',
  'cluster/storage.cc',
  'io/channel.cc',
  'io/event_loop.cc',
  'io/key.cc',
  'io/keychain.cc',
  'io/nvme_names.cc',
  'io/random.cc',
  'io/tls_network.cc',
  'io/tls_session.cc',
  'io/uring_file.cc',
  'io/uring_network.cc',
  'io/worker.cc',
  'wire/client.cc',
  'wire/frame.cc',
  include_directories: public_headers,
  # Placement must round alike on every CPU.
  cpp_args: ['-ffp-contract=off', get_option('b_sanitize').contains('address') ? '-DSHEEPFOLD_NO_POOLS' : []],
  dependencies: [fmt, gnutls, isal, threads, uring, xxhash],
)
common = declare_dependency(
  link_with: common_library,
  include_directories: public_headers,
  dependencies: [fmt, threads],
)
findings = declare_dependency(
  link_with: static_library('findings', 'health/findings.cc', dependencies: [admin_messages, common]),
  dependencies: [admin_messages, common],
)
