# A program of its own, so that the privileged daemon holds no HTTP client.
programs += {
  'pprof_forward': declare_dependency(
    sources: files(
      'backlog.c',
      'directory.c',
      'endpoint.c',
      'folder.c',
      'forwarder.c',
      'main.c',
      'options.c',
      'push.c',
      'source.c',
    ),
    dependencies: [command_line, dependency('jansson'), dependency('libcurl'), dependency('threads')],
  ),
}
