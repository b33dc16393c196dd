# Prometheus alert rules. Each runbook_url is a path in the source tree; see docs/dashboards.md.
# Jobs may have any name: an exporter is a target that has pprof_exporter_build_info.
groups:
  - name: pprof_exporter
    rules:
      - alert: PprofExporterDown
        expr: |
          up{job="pprof_exporter"} == 0
          or (up == 0 and on (job, instance) last_over_time(pprof_exporter_build_info[1d]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          runbook_url: docs/dashboards.md#down

      - alert: PprofExporterRestarting
        expr: |
          changes(process_start_time_seconds[30m]) > 2
          and on (job, instance) last_over_time(pprof_exporter_build_info[30m])
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in 30 minutes."
          runbook_url: docs/dashboards.md#down

      - alert: PprofExporterCpusNotSampled
        expr: pprof_exporter_cpus_online - pprof_exporter_cpus_attached > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not sample {{ $value }} of its CPUs."
          runbook_url: docs/dashboards.md#cpus-not-sampled

      # By difference, so that it also fires for samples that are stuck on their way.
      - alert: PprofExporterLosingSamples
        expr: |
          1 - sum without (outcome) (rate(pprof_exporter_samples_total[10m]))
            / (rate(pprof_exporter_samples_taken_total[10m]) > 1)
          > 0.02
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} loses {{ $value | humanizePercentage }} of its samples."
          runbook_url: docs/dashboards.md#losing-samples

      - alert: PprofExporterStacksFailing
        expr: |
          sum without (outcome) (rate(pprof_exporter_samples_total{outcome="failed"}[10m]))
            / (sum without (outcome) (rate(pprof_exporter_samples_total[10m])) > 1)
          > 0.05
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of stacks fail on {{ $labels.instance }}."
          runbook_url: docs/metrics.md#unwind-failures

      # One alert for the fleet: the remedy is a change to the executable, not to a host.
      - alert: PprofExporterExecutableFailing
        expr: |
          sum by (job, executable, reason) (
            rate(pprof_exporter_executable_unwind_failures_total{reason!="missed_filter"}[10m]))
            / on (job, executable) group_left ()
          (sum by (job, executable) (rate(pprof_exporter_executable_samples_total[10m])) > 1)
          > 0.25
        for: 30m
        labels: {severity: info}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the stacks of {{ $labels.executable }} fail with
            {{ $labels.reason }}.
          runbook_url: docs/metrics.md#unwind-failures

      - alert: PprofExporterPythonErrors
        expr: |
          rate(pprof_exporter_python_errors_total{reason!="thread_state_null"}[10m])
            / ignoring (reason) group_left ()
          (sum without (outcome) (rate(pprof_exporter_samples_total[10m])) > 1)
          > 0.02
        for: 30m
        labels: {severity: info}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of samples on {{ $labels.instance }} have the Python
            error {{ $labels.reason }}.
          runbook_url: docs/dashboards.md#python-errors

      - alert: PprofExporterShortHistory
        expr: |
          time() - pprof_exporter_history_oldest_timestamp_seconds < 300
          and rate(pprof_exporter_history_shed_windows_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.instance }} has memory for only {{ $value | humanizeDuration }} of history.
          runbook_url: docs/dashboards.md#short-history

      # A cursor that has not been read for a day is taken to be retired.
      - alert: PprofExporterScraperBehind
        expr: pprof_exporter_cursor_lag_seconds > 300 < 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            The cursor {{ $labels.cursor }} is {{ $value | humanizeDuration }} behind on
            {{ $labels.instance }}.
          runbook_url: docs/dashboards.md#scraper-behind

      - alert: PprofExporterProfilesMissed
        expr: increase(pprof_exporter_cursor_skipped_seconds_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Profiles expired on {{ $labels.instance }} before a scraper had read them."
          runbook_url: docs/dashboards.md#scraper-behind

      - alert: PprofExporterHighCpu
        expr: |
          (rate(process_cpu_seconds_total[10m]) > 0.05) / pprof_exporter_cpus_online > 0.01
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            The exporter takes {{ $value | humanizePercentage }} of the CPUs of
            {{ $labels.instance }}.
          runbook_url: docs/dashboards.md#high-cpu
