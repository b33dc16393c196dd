aggregate_sources += files(
  'host_walk.c',
  'native_stack.c',
  'process_view.c',
  'rule_cache.c',
  'stack_copy.c',
)
