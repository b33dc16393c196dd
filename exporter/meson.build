profile_messages = custom_target(
  input: 'profile.proto',
  output: ['profile.pb-c.c', 'profile.pb-c.h'],
  command: [find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)

exporter_dependencies = [
  aggregate,
  dependency('jansson'),
  dependency('libmicrohttpd'),
  dependency('libprotobuf-c'),
  dependency('zlib'),
]

exporter = declare_dependency(
  link_with: static_library(
    'exporter',
    'access.c',
    'http.c',
    'inspect.c',
    'inspect_module.c',
    'listener.c',
    'log.c',
    'metrics.c',
    'options.c',
    'pprof.c',
    'process_list.c',
    'profile_handler.c',
    'profile_query.c',
    'quantity.c',
    'request.c',
    'routes.c',
    profile_messages,
    dependencies: exporter_dependencies,
  ),
  sources: profile_messages[1],
  include_directories: include_directories('.'),
  dependencies: exporter_dependencies,
)
