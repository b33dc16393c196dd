# For Grafana's provisioning/dashboards directory. Put fleet.json in the path below.
apiVersion: 1
providers:
  - name: pprof_exporter
    type: file
    folder: Profiling
    options:
      path: /var/lib/grafana/dashboards/pprof_exporter
