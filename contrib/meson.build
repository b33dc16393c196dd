install_data(
  'systemd/pprof_exporter.service',
  'systemd/pprof_exporter.socket',
  'systemd/pprof_forward.service',
  install_dir: get_option('systemd_unit_dir'),
)
install_data('systemd/pprof_exporter.conf', install_dir: 'lib/sysusers.d')
install_subdir(
  'scrapers',
  exclude_files: 'kustomization.yaml',
  install_dir: get_option('datadir') / meson.project_name(),
)
install_subdir(
  '../dashboards',
  exclude_files: 'alerts_test.yaml',
  install_dir: get_option('datadir') / meson.project_name(),
)
