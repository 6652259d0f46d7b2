# promtool test rules configs/prometheus/rules.test.yml
# Each rule is seen quiet, firing and cleared.
rule_files:
  - rules.yml
evaluation_interval: 5m

tests:
  - name: a precision regression alerts once, though it is both scraped and pushed
    interval: 5m
    input_series:
      - series: farm_precision_regressions{instance="a",track="nightly",soc="Ascend950",op="Rope"}
        values: 0 2 0
      - series: farm_precision_regressions{track="nightly",soc="Ascend950",op="Rope"}
        values: 0 2 0
    alert_rule_test:
      - {alertname: FarmPrecisionRegression, eval_time: 0m}
      - alertname: FarmPrecisionRegression
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, track: nightly, soc: Ascend950, op: Rope}
            exp_annotations:
              dashboard: http://127.0.0.1:9750/?track=nightly#cases?soc=Ascend950&status=precision&op=Rope
              summary: "Rope on Ascend950: the error rose in 2 case(s)"
              command: farm regressions --kind precision --track 'nightly'
      - {alertname: FarmPrecisionRegression, eval_time: 10m}

  - name: a latency regression, on a track whose name a shell would act on
    interval: 5m
    input_series:
      - series: farm_latency_regressions{track="it's $(new)",soc="Ascend910B",op="Linear"}
        values: 0 1 0
    alert_rule_test:
      - {alertname: FarmLatencyRegression, eval_time: 0m}
      - alertname: FarmLatencyRegression
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, track: it's $(new), soc: Ascend910B, op: Linear}
            exp_annotations:
              dashboard: http://127.0.0.1:9750/?track=it%27s+%24%28new%29#cases?soc=Ascend910B&status=latency&op=Linear
              summary: "Linear on Ascend910B: 1 case(s) became slower"
              command: farm regressions --kind latency --track 'it'\''s $(new)'
      - {alertname: FarmLatencyRegression, eval_time: 10m}

  - name: new failures, which two failed scrapes do not clear
    interval: 5m
    input_series:
      - series: farm_status_regressions{track="default",soc="cpu",op="Softmax"}
        values: 0 3 stale _ 0
    alert_rule_test:
      - {alertname: FarmNewFailures, eval_time: 0m}
      - alertname: FarmNewFailures
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, track: default, soc: cpu, op: Softmax}
            exp_annotations:
              dashboard: http://127.0.0.1:9750/?track=default#cases?soc=cpu&status=status&op=Softmax
              summary: "Softmax on cpu: 3 case(s) no longer pass"
              command: farm regressions --kind status --track 'default'
      - {alertname: FarmNewFailures, eval_time: 20m}

  - name: cases that cannot regress, as they never passed or are never timed
    interval: 5m
    input_series:
      - series: farm_never_passed_cases{track="nightly",soc="cpu",op="Rope"}
        values: 0 2 0
      - series: farm_unmeasured_cases{track="nightly",soc="cpu",op="Rope"}
        values: 0 3 0
    alert_rule_test:
      - {alertname: FarmNeverPassed, eval_time: 0m}
      - alertname: FarmNeverPassed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, track: nightly, soc: cpu, op: Rope}
            exp_annotations:
              dashboard: http://127.0.0.1:9750/?track=nightly#cases?soc=cpu&status=failing&op=Rope
              summary: "Rope on cpu: 2 case(s) have never passed and are not known failures"
              command: farm report --track 'nightly'
      - {alertname: FarmNeverPassed, eval_time: 10m}

      - {alertname: FarmUnmeasured, eval_time: 0m}
      - alertname: FarmUnmeasured
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, track: nightly, soc: cpu, op: Rope}
            exp_annotations:
              dashboard: http://127.0.0.1:9750/?track=nightly#cases?soc=cpu&kind=perf&op=Rope
              summary: "Rope on cpu: the latest timings of 3 case(s) were all disturbed"
              command: farm regressions --track 'nightly'
      - {alertname: FarmUnmeasured, eval_time: 10m}

  - name: a quarantine, an incomplete sweep and a damaged file
    interval: 5m
    input_series:
      - series: farm_quarantined_devices{soc="Ascend910B"}
        values: 0 1 0
      - series: farm_incomplete_runs{track="nightly"}
        values: 0 1 0
      - series: farm_damaged_files
        values: 0 1 0
    alert_rule_test:
      - {alertname: FarmDeviceQuarantined, eval_time: 0m}
      - alertname: FarmDeviceQuarantined
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, soc: Ascend910B}
            exp_annotations:
              dashboard: http://127.0.0.1:9750/
              summary: 1 Ascend910B device(s) in quarantine
              command: farm info
      - {alertname: FarmDeviceQuarantined, eval_time: 10m}

      - {alertname: FarmSweepIncomplete, eval_time: 0m}
      - alertname: FarmSweepIncomplete
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, track: nightly}
            exp_annotations:
              dashboard: http://127.0.0.1:9750/runs?track=nightly
              summary: 1 sweep(s) on nightly stopped early or tested nothing
              command: &runs >-
                farm sql "SELECT run_id, track, state, stopped_by FROM runs
                ORDER BY started_at DESC LIMIT 20"
      - {alertname: FarmSweepIncomplete, eval_time: 10m}

      - {alertname: FarmStoreDamaged, eval_time: 0m}
      - alertname: FarmStoreDamaged
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              dashboard: http://127.0.0.1:9750/
              summary: 1 file(s) in the store cannot be read
              command: farm metrics
      - {alertname: FarmStoreDamaged, eval_time: 10m}

  - name: a sweep hangs at its first minute, and is ended after three hours
    interval: 5m
    input_series:
      - series: farm_live_progress_timestamp_seconds{track="nightly"}
        values: 60x35 0x3
    alert_rule_test:
      - {alertname: FarmSweepStalled, eval_time: 2h}
      - alertname: FarmSweepStalled
        eval_time: 2h5m
        exp_alerts:
          - exp_labels: {severity: warning, track: nightly}
            exp_annotations:
              dashboard: http://127.0.0.1:9750/runs?track=nightly
              summary: A sweep on nightly has stored no result for two hours
              command: *runs
      - {alertname: FarmSweepStalled, eval_time: 3h}

  - name: silence until hour 50, which a branch may keep and a running sweep does not end
    interval: 5m
    input_series:
      - series: farm_last_success_timestamp_seconds{track="nightly"}
        values: 60x599 180000x3
      - series: farm_live_runs{track="nightly"}
        values: 1x603
      - series: farm_last_success_timestamp_seconds{track="merged-branch"}
        values: 60x603
      - series: farm_last_tested_timestamp_seconds{track="nightly",soc="Ascend950"}
        values: 60x599 180000x3
    alert_rule_test:
      - {alertname: FarmSilent, eval_time: 48h}
      - alertname: FarmSilent
        eval_time: 49h
        exp_alerts:
          - exp_labels: {severity: critical, track: nightly}
            exp_annotations:
              dashboard: http://127.0.0.1:9750/runs?track=nightly
              summary: No sweep on nightly has completed for two days
              command: *runs
      - {alertname: FarmSilent, eval_time: 50h}

      - {alertname: FarmSocSilent, eval_time: 48h}
      - alertname: FarmSocSilent
        eval_time: 49h
        exp_alerts:
          - exp_labels: {severity: warning, track: nightly, soc: Ascend950}
            exp_annotations:
              dashboard: http://127.0.0.1:9750/runs?track=nightly
              summary: Nothing on nightly has run on Ascend950 for two days
              command: farm info
      - {alertname: FarmSocSilent, eval_time: 50h}

  - name: the perf sweep stops until hour 50, while the func sweep goes on
    interval: 5m
    input_series:
      - series: farm_last_success_timestamp_seconds{track="nightly"}
        values: 60+300x603
      - series: farm_half_tested_timestamp_seconds{track="nightly",soc="cpu",provider="atb",kind="func"}
        values: 60+300x603
      - series: farm_half_tested_timestamp_seconds{track="nightly",soc="cpu",provider="atb",kind="perf"}
        values: 60x599 180000x3
    alert_rule_test:
      - {alertname: FarmKindSilent, eval_time: 48h}
      - alertname: FarmKindSilent
        eval_time: 49h
        exp_alerts:
          - exp_labels: {severity: warning, track: nightly, soc: cpu, provider: atb, kind: perf}
            exp_annotations:
              dashboard: http://127.0.0.1:9750/runs?track=nightly
              summary: Most perf rows of atb on cpu have not run on nightly for two days
              command: *runs
      - {alertname: FarmKindSilent, eval_time: 50h}

  - name: a track's first sweep is not silence until it dies, at hour 50
    interval: 5m
    input_series:
      - series: farm_last_success_timestamp_seconds{track="default"}
        values: 0x603
      - series: farm_live_runs{track="default"}
        values: 1x599 0x3
    alert_rule_test:
      - {alertname: FarmSilent, eval_time: 49h}
      - alertname: FarmSilent
        eval_time: 50h
        exp_alerts:
          - exp_labels: {severity: critical, track: default}
            exp_annotations:
              dashboard: http://127.0.0.1:9750/runs?track=default
              summary: No sweep on default has completed for two days
              command: *runs

  - name: the metrics vanish for half an hour, and later the server goes down for as long
    interval: 5m
    input_series:
      - series: farm_last_run_finished_timestamp_seconds{track="nightly"}
        values: 1 stale _x5 1x12
      - series: up{job="farm"}
        values: 1x9 0x5 1x3
    alert_rule_test:
      - {alertname: FarmMetricsMissing, eval_time: 15m}
      - alertname: FarmMetricsMissing
        eval_time: 20m
        exp_alerts: &missing
          - exp_labels: {severity: critical}
            exp_annotations:
              dashboard: http://127.0.0.1:9750/
              summary: The farm's metrics are missing, so no other alert can be trusted
              command: farm metrics
      - {alertname: FarmMetricsMissing, eval_time: 35m}
      - {alertname: FarmMetricsMissing, eval_time: 70m, exp_alerts: *missing}
      - {alertname: FarmMetricsMissing, eval_time: 80m}
