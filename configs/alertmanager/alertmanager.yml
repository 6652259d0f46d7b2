# Who hears of what. The receivers send nothing until you give them somewhere to send:
# add `webhook_configs`, `email_configs` or the like, or pass `farm stack up --webhook URL`.
route:
  # Quarantines, incomplete sweeps and silence.
  receiver: farm-admins
  # One message for a SoC, however many operators a bad commit touched.
  group_by: [alertname, track, soc]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 24h
  routes:
    - receiver: branch-authors
      matchers: ['track!~"default|nightly|"']
    - receiver: operator-owners
      matchers: ['alertname=~"FarmPrecisionRegression|FarmLatencyRegression|FarmNewFailures"']

receivers:
  - name: farm-admins
  - name: operator-owners
  - name: branch-authors

inhibit_rules:
  - source_matchers: ['alertname="FarmSilent"']
    target_matchers: ['alertname="FarmSocSilent"']
    equal: [track]
