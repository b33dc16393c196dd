# The system tests are pytest's; `contrib/dev test` runs both kinds.
cmocka = dependency('cmocka', required: get_option('tests'), disabler: true)
libdw = dependency('libdw')

foreach name : [
  'address_space',
  'budget',
  'cgroup_path',
  'cursors',
  'damaged_files',
  'demangle',
  'expressions',
  'outcomes',
  'quantity',
  'repeats',
  'rule_cache',
  'rules_against_libdw',
  'store',
]
  program = executable(
    'test_' + name,
    'unit/test_@0@.c'.format(name),
    profile_messages[1],
    dependencies: [exporter, cmocka, libdw],
  )
  test(name, program, timeout: 120)
endforeach

foreach name : ['cpython_probe', 'go_probe']
  executable(name, 'tools/@0@.c'.format(name), dependencies: [aggregate, cmocka])
endforeach

executable('dwarf_probe', 'tools/dwarf_probe.c', dependencies: [aggregate, dwarf_lines, cmocka])
executable('store_bench', 'bench/store_bench.c', dependencies: [exporter, cmocka])
executable('stackid_floor', 'bench/stackid_floor.c', dependencies: [sampler, cmocka])
executable(
  'simulated_exporter',
  'bench/simulated_exporter.c',
  dependencies: [programs['pprof_exporter'], cmocka],
  link_args: '-Wl,--wrap=store_new,--wrap=collector_start,--wrap=collector_free',
)

executable(
  'pprof_exporter_tsan',
  'tools/tsan_glib.c',
  dependencies: programs['pprof_exporter'],
  build_by_default: false, # it needs -Db_sanitize=thread
)

subdir('fuzz')
