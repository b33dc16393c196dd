profile_messages = custom_target(
  input: 'profile.proto',
  output: ['profile.pb-c.c', 'profile.pb-c.h'],
  command: [find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)

exporter_sources += profile_messages
exporter_sources += files(
  'budget.c',
  'build.c',
  'cursors.c',
  'delivery.c',
  'discovery.c',
  'folded.c',
  'groups.c',
  'gzip_stream.c',
  'handler.c',
  'history.c',
  'moment.c',
  'pprof.c',
  'query.c',
)
