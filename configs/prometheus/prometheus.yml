# `farm stack up` runs Prometheus on this file. For your own Prometheus, copy the two jobs.
global:
  scrape_interval: 1m
  # The first scrape after a sweep searches the whole history for regressions.
  scrape_timeout: 55s
  evaluation_interval: 1m
  external_labels:
    # Where people reach `farm serve`, without a final slash. Each alert links to it.
    dashboard: http://127.0.0.1:9750

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9752"]

scrape_configs:
  # `farm serve`
  - job_name: farm
    static_configs:
      - targets: ["127.0.0.1:9750"]

  # What `farm metrics --push` sent.
  - job_name: pushgateway
    honor_labels: true
    static_configs:
      - targets: ["127.0.0.1:9753"]
