core_sources += files(
  'allocator.cc',
  'checkpoint.cc',
  'index.cc',
  'journal.cc',
  'object_table.cc',
  'overlay.cc',
  'page.cc',
  'store_open.cc',
  'store_read.cc',
  'store_upkeep.cc',
  'store_write.cc',
  'transaction.cc',
)
