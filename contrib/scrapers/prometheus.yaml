# Prometheus, for the exporter's own metrics. They are per host: the targets of /sd are for profiles.
scrape_configs:
  - job_name: pprof_exporter
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:6464"]
    authorization:
      credentials_file: /etc/pprof_exporter/token
