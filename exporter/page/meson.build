# The page is compiled in as it stands: there is no bundler.
exporter_sources += custom_target(
  input: files(
    'files/api.js',
    'files/call_tree.js',
    'files/dom.js',
    'files/filters.js',
    'files/flame.js',
    'files/format.js',
    'files/functions.js',
    'files/icon.svg',
    'files/index.html',
    'files/main.js',
    'files/pprof.js',
    'files/processes.js',
    'files/profile.js',
    'files/ranges.js',
    'files/style.css',
    'files/timeline.js',
    'files/view.js',
  ),
  output: 'page_files.c',
  command: [find_program('embed.py'), '@OUTPUT@', files('../../docs/metrics.md'), '@INPUT@'],
)
exporter_sources += files('page.c')
