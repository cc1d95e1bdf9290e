project(
  'sheepfold',
  'cpp',
  version: '0.2.0',
  meson_version: '>= 1.0.0',
  default_options: [
    'buildtype=custom',
    'optimization=2',
    'debug=false',
    'warning_level=2',
    'b_staticpic=false',
    # Compiling sources in groups takes a third of the time, since most of it goes into library headers.
    'unity=on',
    'unity_size=14',
  ],
)

# Meson 1.0 does not know C++23 as a cpp_std. Line tables are enough for profiles and backtraces.
add_project_arguments(
  '-std=c++23',
  '-g1',
  '-Wconversion',
  '-Wno-sign-conversion',
  '-Wno-missing-field-initializers',
  # In a group, g++ takes sources for headers.
  '-Wno-subobject-linkage',
  language: 'cpp',
)
version_flag = '-DSHEEPFOLD_VERSION="@0@"'.format(meson.project_version())

cli11 = dependency('CLI11', include_type: 'system')
fmt = dependency('fmt')
gnutls = dependency('gnutls').partial_dependency(link_args: true, links: true)
isal = dependency('libisal').partial_dependency(link_args: true, links: true)
json = dependency('nlohmann_json')
protobuf = dependency('protobuf-lite')
rocksdb = dependency('rocksdb').partial_dependency(link_args: true, links: true)
spdlog = dependency('spdlog')
systemd = dependency('libsystemd')
threads = dependency('threads')
uring = dependency('liburing')
xxhash = dependency('libxxhash')
protoc = find_program('protoc')

# A sixth of the time would go into glibc's malloc, and more where threads free each other's memory. Sanitizers bring
# their own.
quick_allocator = []
if get_option('b_sanitize') == 'none'
  quick_allocator = declare_dependency(link_args: ['-Wl,--no-as-needed', '-lmimalloc', '-Wl,--as-needed'])
endif

public_headers = include_directories('include')

subdir('lib')
subdir('sheep')
subdir('collie')
subdir('integrations')
subdir('man')
subdir('packaging')
if get_option('tests')
  subdir('tests')
endif
