# prometheus --config.file=prometheus.yml
global:
  scrape_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: streamperf
    static_configs:
      - targets: ["127.0.0.1:8080"]
    # If `serve` has a token:
    # authorization:
    #   credentials_file: /etc/prometheus/streamperf-token
