aggregate_sources = files(
  'aging_table.c',
  'collector.c',
  'inspection.c',
  'intake.c',
  'kernel/kallsyms.c',
  'kernel/kernel_names.c',
  'maintenance.c',
  'memory_plan.c',
  'native_names.c',
  'new_frames.c',
  'outcomes.c',
  'pipeline.c',
  'process/address_space.c',
  'process/cgroup_names.c',
  'process/cgroup_path.c',
  'process/debug_file.c',
  'process/file_access.c',
  'process/mapped_file.c',
  'process/process.c',
  'process/process_labels.c',
  'process/process_table.c',
  'process/procfs.c',
  'repeats.c',
  'sample.c',
  'stack_builder.c',
  'store/catalog.c',
  'store/census.c',
  'store/intern.c',
  'store/label_filter.c',
  'store/labels.c',
  'store/selection.c',
  'store/store.c',
  'store/window_ring.c',
  'workers.c',
)
aggregate_dependencies = [
  sampler,
  xxhash,
  dependency('libdw').partial_dependency(compile_args: true), # for dwarf.h
  dependency('libelf'),
  dependency('liblzma'),
  dependency('threads'),
  dependency('zlib'),
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
]

subdir('binary')
subdir('debug_info')
subdir('runtime')
subdir('unwind')

aggregate = declare_dependency(
  link_with: static_library('aggregate', aggregate_sources, dependencies: aggregate_dependencies),
  dependencies: aggregate_dependencies,
)
programs += {'pprof_debuginfo': [debug_info_child, aggregate]}
