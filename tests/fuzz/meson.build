fuzzers = {
  'backup': [files('../../collie/transfer/backup_stream.cc'), [admin_messages, common]],
  'journal': [[], simulator],
  'nbd': [[], core],
  'nvme': [[], core],
  'peer': [[], simulator],
}
foreach name, parts : fuzzers
  # Only clang has libFuzzer. Elsewhere the targets exist for the linters.
  executable(
    'fuzz_' + name,
    name + '_fuzzer.cc',
    parts[0],
    include_directories: [test_headers, include_directories('../../collie')],
    dependencies: parts[1],
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
  )
endforeach
