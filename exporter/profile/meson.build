profile_messages = custom_target(
  input: 'profile.proto',
  output: ['profile.pb-c.c', 'profile.pb-c.h'],
  command: [find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)

exporter_sources += profile_messages
exporter_sources += files(
  'handler.c',
  'pprof.c',
  'query.c',
)
