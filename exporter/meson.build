exporter_sources = files(
  'access.c',
  'http.c',
  'inspect.c',
  'inspect_module.c',
  'listener.c',
  'log.c',
  'metrics.c',
  'options.c',
  'process_list.c',
  'quantity.c',
  'request.c',
  'routes.c',
)
exporter_dependencies = [
  aggregate,
  dependency('jansson'),
  dependency('libmicrohttpd'),
  dependency('libprotobuf-c'),
  dependency('zlib'),
]

subdir('page')
subdir('profile')

exporter = declare_dependency(
  link_with: static_library('exporter', exporter_sources, dependencies: exporter_dependencies),
  dependencies: exporter_dependencies,
)
programs += {'pprof_exporter': declare_dependency(sources: 'main.c', dependencies: exporter)}

subdir('forward')
