# What every program's command line needs. It depends on GLib alone.
command_line = declare_dependency(
  link_with: static_library(
    'command_line',
    files('flags.c', 'log.c', 'quantity.c', 'stop.c', 'token.c'),
    include_directories: root_include,
    dependencies: glib,
  ),
  include_directories: root_include,
  dependencies: glib,
)

exporter_sources = files(
  'access.c',
  'connections.c',
  'http.c',
  'inspect.c',
  'inspect_module.c',
  'kernel_check.c',
  'listener.c',
  'metrics.c',
  'options.c',
  'privileges.c',
  'process_list.c',
  'request.c',
  'routes.c',
  'tls.c',
)
exporter_dependencies = [
  aggregate,
  command_line,
  dependency('gnutls'),
  dependency('jansson'),
  dependency('libcap'),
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
