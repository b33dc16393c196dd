# Parca, with one series for each host, whose flame graph has the services as its roots.
object_storage:
  bucket:
    type: FILESYSTEM
    config:
      directory: ./data

scrape_configs:
  - job_name: pprof_exporter
    static_configs:
      - targets: ["127.0.0.1:6464"]
    authorization:
      credentials_file: /etc/pprof_exporter/token
    # Not `params`, to which Parca adds one more `seconds` for each target.
    relabel_configs:
      - target_label: __param_cursor
        replacement: parca
      - target_label: __param_root
        replacement: service
    profiling_config:
      # A process_cpu block would need `delta: true`.
      pprof_config:
        block: { enabled: false }
        goroutine: { enabled: false }
        memory: { enabled: false }
        mutex: { enabled: false }
