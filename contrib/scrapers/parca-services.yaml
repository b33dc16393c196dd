# Parca, with one series for each service of each host. Add a discovery URL for each host.
object_storage:
  bucket:
    type: FILESYSTEM
    config:
      directory: ./data

scrape_configs:
  - job_name: pprof_exporter
    http_sd_configs:
      # Replicas that feed one store share the cursor's name; another store needs another.
      - url: http://127.0.0.1:6464/sd?cursor=parca
        refresh_interval: 15s
        authorization:
          credentials_file: /etc/pprof_exporter/token
    authorization:
      credentials_file: /etc/pprof_exporter/token
    relabel_configs:
      - source_labels: [node]
        regex: (.+)
        target_label: instance
    profiling_config:
      # A process_cpu block would need `delta: true`.
      pprof_config:
        block: { enabled: false }
        goroutine: { enabled: false }
        memory: { enabled: false }
        mutex: { enabled: false }
