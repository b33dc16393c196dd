# promtool test rules dashboards/alerts_test.yaml
# In each case the instance `bad` must fire, and the others show what must not.
rule_files: [alerts.yaml]
tests:
  - name: only exporters are reported down, under any job name
    interval: 1m
    input_series:
      - {series: 'up{job="profiler", instance="bad"}', values: 1 0x20}
      - {series: 'pprof_exporter_build_info{job="profiler", instance="bad"}', values: 1 stale}
      - {series: 'up{job="pprof_exporter", instance="never-up"}', values: 0x20}
      - {series: 'up{job="pprof_exporter", instance="good"}', values: 1x20}
      - {series: 'up{job="node", instance="bad"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: PprofExporterDown}
      - eval_time: 20m
        alertname: PprofExporterDown
        exp_alerts:
          - exp_labels: {severity: warning, job: profiler, instance: bad}
            exp_annotations:
              summary: bad does not answer.
              runbook_url: docs/dashboards.md#down
          - exp_labels: {severity: warning, job: pprof_exporter, instance: never-up}
            exp_annotations:
              summary: never-up does not answer.
              runbook_url: docs/dashboards.md#down

  - name: one restart is an upgrade
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{instance="bad"}', values: 0 60 120 180x10}
      - {series: 'process_start_time_seconds{instance="upgraded"}', values: 0 60x12}
      - {series: 'process_start_time_seconds{instance="no-exporter"}', values: 0 60 120 180x10}
      - {series: 'pprof_exporter_build_info{instance="bad"}', values: 1x12}
      - {series: 'pprof_exporter_build_info{instance="upgraded"}', values: 1x12}
    alert_rule_test:
      - eval_time: 10m
        alertname: PprofExporterRestarting
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: bad has restarted 3 times in 30 minutes.
              runbook_url: docs/dashboards.md#down

  - name: a CPU that has just come online is given time
    interval: 1m
    input_series:
      - {series: 'pprof_exporter_cpus_online{instance="bad"}', values: 8x10}
      - {series: 'pprof_exporter_cpus_attached{instance="bad"}', values: 6x10}
      - {series: 'pprof_exporter_cpus_online{instance="hotplug"}', values: 4x8 8 8}
      - {series: 'pprof_exporter_cpus_attached{instance="hotplug"}', values: 4x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: PprofExporterCpusNotSampled
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: bad does not sample 2 of its CPUs.
              runbook_url: docs/dashboards.md#cpus-not-sampled

  - name: a failed stack is not a lost sample, and an idle host is neither
    interval: 1m
    input_series:
      - {series: 'pprof_exporter_samples_taken_total{instance="bad"}', values: 0+1000x50}
      - {series: 'pprof_exporter_samples_total{instance="bad", outcome="complete"}', values: 0+900x50}
      - {series: 'pprof_exporter_samples_taken_total{instance="failing"}', values: 0+1000x50}
      - {series: 'pprof_exporter_samples_total{instance="failing", outcome="complete"}', values: 0+800x50}
      - {series: 'pprof_exporter_samples_total{instance="failing", outcome="failed"}', values: 0+200x50}
      - {series: 'pprof_exporter_samples_taken_total{instance="idle"}', values: 0+2x50}
      - {series: 'pprof_exporter_samples_total{instance="idle", outcome="failed"}', values: 0+1x50}
      - {series: 'pprof_exporter_samples_total{instance="filtered", outcome="complete"}', values: 0+1000x50}
      - {series: 'pprof_exporter_samples_total{instance="filtered", outcome="failed"}', values: 0x50}
      - {series: 'pprof_exporter_unwind_failures_total{instance="filtered", reason="missed_filter"}', values: 0+9000x50}
    alert_rule_test:
      - eval_time: 45m
        alertname: PprofExporterLosingSamples
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: bad loses 10% of its samples.
              runbook_url: docs/dashboards.md#losing-samples
      - eval_time: 45m
        alertname: PprofExporterStacksFailing
        exp_alerts:
          - exp_labels: {severity: warning, instance: failing}
            exp_annotations:
              summary: 20% of stacks fail on failing.
              runbook_url: docs/metrics.md#unwind-failures

  - name: an executable that fails on many hosts is one alert
    interval: 1m
    input_series:
      - {series: 'pprof_exporter_executable_samples_total{instance="a", executable="bad"}', values: 0+600x50}
      - {series: 'pprof_exporter_executable_samples_total{instance="b", executable="bad"}', values: 0+400x50}
      - {series: 'pprof_exporter_executable_unwind_failures_total{instance="a", executable="bad", reason="chunk_not_found"}', values: 0+300x50}
      - {series: 'pprof_exporter_executable_unwind_failures_total{instance="b", executable="bad", reason="chunk_not_found"}', values: 0+200x50}
      - {series: 'pprof_exporter_executable_unwind_failures_total{instance="b", executable="bad", reason="ra_failed"}', values: 0+10x50}
      - {series: 'pprof_exporter_executable_samples_total{instance="a", executable="rare"}', values: 0+1x50}
      - {series: 'pprof_exporter_executable_unwind_failures_total{instance="a", executable="rare", reason="ra_failed"}', values: 0+1x50}
    alert_rule_test:
      - eval_time: 45m
        alertname: PprofExporterExecutableFailing
        exp_alerts:
          - exp_labels: {severity: info, executable: bad, reason: chunk_not_found}
            exp_annotations:
              summary: 50% of the stacks of bad fail with chunk_not_found.
              runbook_url: docs/metrics.md#unwind-failures

  - name: a thread without Python state is no fault
    interval: 1m
    input_series:
      - {series: 'pprof_exporter_samples_total{instance="bad", outcome="complete"}', values: 0+1000x50}
      - {series: 'pprof_exporter_python_errors_total{instance="bad", reason="unsupported_version"}', values: 0+250x50}
      - {series: 'pprof_exporter_python_errors_total{instance="bad", reason="thread_state_null"}', values: 0+700x50}
      - {series: 'pprof_exporter_python_errors_total{instance="bad", reason="top_frame"}', values: 0+1x50}
    alert_rule_test:
      - eval_time: 45m
        alertname: PprofExporterPythonErrors
        exp_alerts:
          - exp_labels: {severity: info, instance: bad, reason: unsupported_version}
            exp_annotations:
              summary: 25% of samples on bad have the Python error unsupported_version.
              runbook_url: docs/dashboards.md#python-errors

  - name: history is short only if memory makes it so
    interval: 1m
    input_series:
      - {series: 'pprof_exporter_history_oldest_timestamp_seconds{instance="bad"}', values: -120+60x30}
      - {series: 'pprof_exporter_history_shed_windows_total{instance="bad"}', values: 0+60x30}
      - {series: 'pprof_exporter_history_oldest_timestamp_seconds{instance="by-flag"}', values: -120+60x30}
      - {series: 'pprof_exporter_history_shed_windows_total{instance="by-flag"}', values: 0x30}
      - {series: 'pprof_exporter_history_oldest_timestamp_seconds{instance="enough"}', values: -1800+60x30}
      - {series: 'pprof_exporter_history_shed_windows_total{instance="enough"}', values: 0+6x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: PprofExporterShortHistory
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: bad has memory for only 2m 0s of history.
              runbook_url: docs/dashboards.md#short-history

  - name: a scraper falls behind, and then misses profiles
    interval: 1m
    input_series:
      - {series: 'pprof_exporter_cursor_lag_seconds{instance="bad", cursor="parca"}', values: 0+60x70}
      - {series: 'pprof_exporter_cursor_lag_seconds{instance="bad", cursor="alloy"}', values: 12x70}
      - {series: 'pprof_exporter_cursor_lag_seconds{instance="bad", cursor="retired"}', values: 90000+60x70}
      - {series: 'pprof_exporter_cursor_skipped_seconds_total{instance="bad"}', values: 0x64 300x5}
    alert_rule_test:
      - {eval_time: 15m, alertname: PprofExporterProfilesMissed}
      - eval_time: 15m
        alertname: PprofExporterScraperBehind
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, cursor: parca}
            exp_annotations:
              summary: The cursor parca is 15m 0s behind on bad.
              runbook_url: docs/dashboards.md#scraper-behind
      - eval_time: 70m
        alertname: PprofExporterProfilesMissed
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: Profiles expired on bad before a scraper had read them.
              runbook_url: docs/dashboards.md#scraper-behind

  - name: CPU is judged against the host's size
    interval: 1m
    input_series:
      - {series: 'process_cpu_seconds_total{instance="bad"}', values: 0+12x50}
      - {series: 'pprof_exporter_cpus_online{instance="bad"}', values: 4x50}
      - {series: 'process_cpu_seconds_total{instance="large"}', values: 0+12x50}
      - {series: 'pprof_exporter_cpus_online{instance="large"}', values: 128x50}
      - {series: 'process_cpu_seconds_total{instance="tiny"}', values: 0+1x50}
      - {series: 'pprof_exporter_cpus_online{instance="tiny"}', values: 1x50}
      - {series: 'process_cpu_seconds_total{instance="no-exporter"}', values: 0+60x50}
    alert_rule_test:
      - eval_time: 45m
        alertname: PprofExporterHighCpu
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: The exporter takes 5% of the CPUs of bad.
              runbook_url: docs/dashboards.md#high-cpu
