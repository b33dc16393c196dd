# These need clang and -Dc_args=-fsanitize=fuzzer-no-link; tests/system/test_fuzz.py sets that up.
foreach name : [
  'call_frames',
  'cgroup_list',
  'elf_file',
  'expression',
  'go_table',
  'jitdump',
  'line_table',
  'perf_map',
  'query',
]
  executable(
    'fuzz_' + name,
    'fuzz.c',
    name + '.c',
    dependencies: exporter,
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
  )
endforeach
