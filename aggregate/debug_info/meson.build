aggregate_sources += files('debug_info.c', 'shared_dwarf.c', 'supervisor.c')

dwarf_lines = declare_dependency(
  sources: files('child/dwarf_lines.c', 'child/range_index.c'),
  dependencies: dependency('libdw'),
)

debug_info_child = declare_dependency(
  sources: files('child/fetch.c', 'child/main.c', 'child/reader.c'),
  dependencies: [
    dwarf_lines,
    dependency('libcap'),
    dependency('libdebuginfod').partial_dependency(compile_args: true),
    dependency('libseccomp'),
  ],
)
