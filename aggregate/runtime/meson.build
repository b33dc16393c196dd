aggregate_sources += files(
  'cpython/code_cache.c',
  'cpython/cpython.c',
  'cpython/interleave.c',
  'cpython/interpreter_file.c',
  'cpython/line_table.c',
  'jit/code_log.c',
  'jit/code_map.c',
  'jit/jit.c',
  'runtimes.c',
)
