# promtool test rules alerts.test.yml
# Each test lists every alert that fires, so it also shows that the others do not.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a healthy cluster raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="streamperf"}', values: 1x60}
      - {series: 'streamperf_kafka_up{job="streamperf"}', values: 1x60}
      - {series: 'streamperf_workers{job="streamperf"}', values: 2x60}
      - {series: 'streamperf_checkpoint_age_seconds{job="streamperf"}', values: 1x60}
      - {series: 'streamperf_counters_age_seconds{job="streamperf"}', values: 1x60}
      - {series: 'streamperf_sinks{job="streamperf"}', values: 1x60}
      - {series: 'streamperf_expired_records_total{job="streamperf"}', values: 7x60}
      - {series: 'streamperf_rejected_total{job="streamperf",kind="invalid"}', values: 3x60}
      - {series: 'streamperf_nodes_unreachable{job="streamperf"}', values: 0x60}
      - {series: 'streamperf_jobs_stuck{job="streamperf"}', values: 0x60}
      - {series: 'streamperf_collector_up{job="streamperf",source="north"}', values: 1x60}
      - {series: 'streamperf_alerts_recent{job="streamperf",kind="lost"}', values: 4x60}
      - {series: 'streamperf_alerts_recent{job="streamperf",kind="failed"}', values: 90x60}
      - {series: 'streamperf_cores_idle{job="streamperf"}', values: 10x60}
      - {series: 'streamperf_cores_online{job="streamperf"}', values: 100x60}
      - {series: 'streamperf_jobs_queued{job="streamperf"}', values: 5x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples: []

  - name: a short outage raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="streamperf"}', values: 1 0 0 1x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []

  - name: a server that is down
    interval: 1m
    input_series:
      - {series: 'up{job="streamperf"}', values: 0x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="StreamperfServerDown"}', value: 1}

  - name: one of two collectors stops, and attempts are lost
    interval: 1m
    input_series:
      - {series: 'streamperf_kafka_up{job="streamperf"}', values: 1x60}
      - {series: 'streamperf_workers{job="streamperf"}', values: 1x60}
      - {series: 'streamperf_collector_up{job="streamperf",source="north"}', values: 1x60}
      - {series: 'streamperf_collector_up{job="streamperf",source="south"}', values: 1 0x60}
      - {series: 'streamperf_alerts_recent{job="streamperf",kind="lost"}', values: 0 5x60}
    promql_expr_test:
      - expr: count by (alertname, source) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="StreamperfCollectorStopped",source="south"}', value: 1}
          - {labels: '{alertname="HpcAttemptsLost"}', value: 1}

  - name: losing Kafka is one alert, not four
    interval: 1m
    input_series:
      - {series: 'streamperf_collector_up{job="streamperf",source="north"}', values: 0x60}
      - {series: 'streamperf_kafka_up{job="streamperf"}', values: 0x60}
      - {series: 'streamperf_workers{job="streamperf"}', values: 0x60}
      - {series: 'streamperf_sinks{job="streamperf"}', values: 0x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="StreamperfKafkaUnreachable"}', value: 1}

  - name: workers that have all stopped
    interval: 1m
    input_series:
      - {series: 'streamperf_kafka_up{job="streamperf"}', values: 1x60}
      - {series: 'streamperf_workers{job="streamperf"}', values: 0x60}
      - {series: 'streamperf_checkpoint_age_seconds{job="streamperf"}', values: 0+60x60}
      - {series: 'streamperf_counters_age_seconds{job="streamperf"}', values: 0+60x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="StreamperfNoWorkers"}', value: 1}

  - name: a cluster that never had a worker
    interval: 1m
    input_series:
      - {series: 'streamperf_kafka_up{job="streamperf"}', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="StreamperfNoWorkers"}', value: 1}

  - name: one partition that stands still
    interval: 1m
    input_series:
      - {series: 'streamperf_workers{job="streamperf"}', values: 1x60}
      - {series: 'streamperf_checkpoint_age_seconds{job="streamperf"}', values: 0+60x60}
      - {series: 'streamperf_counters_age_seconds{job="streamperf"}', values: 0+60x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="StreamperfPartitionStalled"}', value: 1}

  - name: a backlog that lasts
    interval: 1m
    input_series:
      - {series: 'streamperf_checkpoint_age_seconds{job="streamperf"}', values: 2x60}
      - {series: 'streamperf_counters_age_seconds{job="streamperf"}', values: 300x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="StreamperfBehind"}', value: 1}

  - name: a sink that has stopped
    interval: 1m
    input_series:
      - {series: 'streamperf_kafka_up{job="streamperf"}', values: 1x60}
      - {series: 'streamperf_workers{job="streamperf"}', values: 1x60}
      - {series: 'streamperf_sinks{job="streamperf"}', values: 0x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="StreamperfNoSink"}', value: 1}

  - name: events that expired
    interval: 1m
    input_series:
      - {series: 'streamperf_expired_records_total{job="streamperf"}', values: 0 0 900x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="StreamperfEventsExpired"}', value: 1}

  - name: rejects, until they stop
    interval: 1m
    input_series:
      - {series: 'streamperf_rejected_total{job="streamperf",kind="invalid"}', values: 0 0 4x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="StreamperfEventsRejected"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: a dead node with work on it
    interval: 1m
    input_series:
      - {series: 'streamperf_nodes_unreachable{job="streamperf"}', values: 1x60}
      - {series: 'streamperf_jobs_stuck{job="streamperf"}', values: 2x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="HpcNodesUnreachable"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="HpcNodesUnreachable"}', value: 1}
          - {labels: '{alertname="HpcJobsStuck"}', value: 1}

  - name: idle cores beside a queue
    interval: 1m
    input_series:
      - {series: 'streamperf_cores_idle{job="streamperf"}', values: 80x60}
      - {series: 'streamperf_cores_online{job="streamperf"}', values: 100x60}
      - {series: 'streamperf_jobs_queued{job="streamperf"}', values: 5x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="HpcCoresIdleWhileJobsWait"}', value: 1}
