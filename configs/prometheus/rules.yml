# The farm has already told change from noise, so rules on its findings fire at once.
# `max by` keeps a store that is both scraped and pushed from alerting twice.
# `last_over_time` keeps a failed scrape, or a restart, from passing for a recovery.
# The template after `--track` quotes the name for a shell.
# Links start at the external label `dashboard`, which prometheus.yml sets.
groups:
  - name: farm-results
    rules:
      - alert: FarmPrecisionRegression
        expr: max by (track, soc, op) (last_over_time(farm_precision_regressions[30m])) > 0
        labels:
          severity: critical
        annotations:
          dashboard: >-
            {{ or $externalLabels.dashboard "http://127.0.0.1:9750" -}}
            /?track={{ urlquery $labels.track }}#cases?soc={{ urlquery $labels.soc }}&status=precision
            {{- if ne $labels.op "other" }}&op={{ urlquery $labels.op }}{{ end }}
          summary: "{{ $labels.op }} on {{ $labels.soc }}: the error rose in {{ $value }} case(s)"
          command: >-
            farm regressions --kind precision
            --track '{{ reReplaceAll "'" "'\\''" $labels.track }}'

      - alert: FarmLatencyRegression
        expr: max by (track, soc, op) (last_over_time(farm_latency_regressions[30m])) > 0
        labels:
          severity: warning
        annotations:
          dashboard: >-
            {{ or $externalLabels.dashboard "http://127.0.0.1:9750" -}}
            /?track={{ urlquery $labels.track }}#cases?soc={{ urlquery $labels.soc }}&status=latency
            {{- if ne $labels.op "other" }}&op={{ urlquery $labels.op }}{{ end }}
          summary: "{{ $labels.op }} on {{ $labels.soc }}: {{ $value }} case(s) became slower"
          command: >-
            farm regressions --kind latency
            --track '{{ reReplaceAll "'" "'\\''" $labels.track }}'

      - alert: FarmNewFailures
        expr: max by (track, soc, op) (last_over_time(farm_status_regressions[30m])) > 0
        labels:
          severity: critical
        annotations:
          dashboard: >-
            {{ or $externalLabels.dashboard "http://127.0.0.1:9750" -}}
            /?track={{ urlquery $labels.track }}#cases?soc={{ urlquery $labels.soc }}&status=status
            {{- if ne $labels.op "other" }}&op={{ urlquery $labels.op }}{{ end }}
          summary: "{{ $labels.op }} on {{ $labels.soc }}: {{ $value }} case(s) no longer pass"
          command: >-
            farm regressions --kind status
            --track '{{ reReplaceAll "'" "'\\''" $labels.track }}'

      - alert: FarmNeverPassed
        expr: max by (track, soc, op) (last_over_time(farm_never_passed_cases[30m])) > 0
        labels:
          severity: warning
        annotations:
          dashboard: >-
            {{ or $externalLabels.dashboard "http://127.0.0.1:9750" -}}
            /?track={{ urlquery $labels.track }}#cases?soc={{ urlquery $labels.soc }}&status=failing
            {{- if ne $labels.op "other" }}&op={{ urlquery $labels.op }}{{ end }}
          summary: >-
            {{ $labels.op }} on {{ $labels.soc }}: {{ $value }} case(s) have never passed
            and are not known failures
          command: farm report --track '{{ reReplaceAll "'" "'\\''" $labels.track }}'

      - alert: FarmUnmeasured
        expr: max by (track, soc, op) (last_over_time(farm_unmeasured_cases[30m])) > 0
        labels:
          severity: warning
        annotations:
          dashboard: >-
            {{ or $externalLabels.dashboard "http://127.0.0.1:9750" -}}
            /?track={{ urlquery $labels.track }}#cases?soc={{ urlquery $labels.soc }}&kind=perf
            {{- if ne $labels.op "other" }}&op={{ urlquery $labels.op }}{{ end }}
          summary: >-
            {{ $labels.op }} on {{ $labels.soc }}: the latest timings of {{ $value }} case(s)
            were all disturbed
          command: farm regressions --track '{{ reReplaceAll "'" "'\\''" $labels.track }}'

  - name: farm-health
    rules:
      - alert: FarmDeviceQuarantined
        expr: max by (soc) (last_over_time(farm_quarantined_devices[30m])) > 0
        labels:
          severity: warning
        annotations:
          dashboard: &home '{{ or $externalLabels.dashboard "http://127.0.0.1:9750" }}/'
          summary: "{{ $value }} {{ $labels.soc }} device(s) in quarantine"
          command: farm info

      - alert: FarmSweepIncomplete
        expr: max by (track) (last_over_time(farm_incomplete_runs[30m])) > 0
        labels:
          severity: warning
        annotations:
          dashboard: &list >-
            {{ or $externalLabels.dashboard "http://127.0.0.1:9750" -}}
            /runs?track={{ urlquery $labels.track }}
          summary: "{{ $value }} sweep(s) on {{ $labels.track }} stopped early or tested nothing"
          command: &runs >-
            farm sql "SELECT run_id, track, state, stopped_by FROM runs
            ORDER BY started_at DESC LIMIT 20"

      - alert: FarmSweepStalled
        expr: >-
          time() - max by (track) (last_over_time(farm_live_progress_timestamp_seconds[30m]) > 0)
          > 2 * 3600
        labels:
          severity: warning
        annotations:
          dashboard: *list
          summary: "A sweep on {{ $labels.track }} has stored no result for two hours"
          command: *runs

      # Two periods of a nightly sweep. Other tracks are branches, which may end.
      # A track that never had a success is given until its first sweep ends.
      - alert: FarmSilent
        expr: >-
          time() - max by (track) (
            last_over_time(farm_last_success_timestamp_seconds{track=~"default|nightly"}[30m])
          ) > 48 * 3600
          unless on (track) (
            last_over_time(farm_last_success_timestamp_seconds[30m]) == 0
            and last_over_time(farm_live_runs[30m]) > 0
          )
        labels:
          severity: critical
        annotations:
          dashboard: *list
          summary: "No sweep on {{ $labels.track }} has completed for two days"
          command: *runs

      - alert: FarmSocSilent
        expr: >-
          time() - max by (track, soc) (
            last_over_time(farm_last_tested_timestamp_seconds{track="nightly"}[30m])
          ) > 48 * 3600
        labels:
          severity: warning
        annotations:
          dashboard: *list
          summary: "Nothing on {{ $labels.track }} has run on {{ $labels.soc }} for two days"
          command: farm info

      # One sweep of a track has stopped while another goes on. FarmSilent covers the rest.
      - alert: FarmKindSilent
        expr: >-
          time() - max by (track, soc, provider, kind) (
            last_over_time(farm_half_tested_timestamp_seconds{track=~"default|nightly"}[30m])
          ) > 48 * 3600
          unless on (track) time() - last_over_time(farm_last_success_timestamp_seconds[30m])
          > 48 * 3600
        labels:
          severity: warning
        annotations:
          dashboard: *list
          summary: >-
            Most {{ $labels.kind }} rows of {{ $labels.provider }} on {{ $labels.soc }}
            have not run on {{ $labels.track }} for two days
          command: *runs

      - alert: FarmMetricsMissing
        expr: absent(farm_last_run_finished_timestamp_seconds) or max(up{job="farm"}) == 0
        for: 15m
        labels:
          severity: critical
        annotations:
          dashboard: *home
          summary: The farm's metrics are missing, so no other alert can be trusted
          command: farm metrics

      - alert: FarmStoreDamaged
        expr: max(last_over_time(farm_damaged_files[30m])) > 0
        labels:
          severity: warning
        annotations:
          dashboard: *home
          summary: "{{ $value }} file(s) in the store cannot be read"
          command: farm metrics
