foreach name : ['grow_catalog', 'load_client', 'read_inside']
  executable(name, name + '.cc', include_directories: test_headers, dependencies: [host, uring, quick_allocator])
endforeach
