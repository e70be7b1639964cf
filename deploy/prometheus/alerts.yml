# Check with: promtool test rules alerts.test.yml
groups:
  - name: streamperf-pipeline
    rules:
      - alert: StreamperfServerDown
        expr: up{job="streamperf"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape streamperf
          description: "Check that `streamperf serve` runs, and the scrape's token. The other alerts are blind meanwhile."

      - alert: StreamperfKafkaUnreachable
        expr: streamperf_kafka_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: streamperf cannot read Kafka
          description: "Clients spool their events meanwhile. `streamperf status` gives the cause."

      - alert: StreamperfNoWorkers
        expr: streamperf_kafka_up == 1 unless streamperf_workers > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No streamperf worker is running
          description: "Events wait in Kafka until its retention deletes them. Start `streamperf worker`."

      - alert: StreamperfPartitionStalled
        expr: streamperf_checkpoint_age_seconds > 60 and streamperf_workers > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: A partition has not been committed for minutes
          description: "A worker is stuck or keeps restarting. See its log and `streamperf status`."

      - alert: StreamperfBehind
        expr: streamperf_counters_age_seconds > 60 and streamperf_checkpoint_age_seconds <= 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The workers are more than a minute behind
          description: "This is normal during a large import. Otherwise add workers, up to one for each partition."

      - alert: StreamperfNoSink
        expr: streamperf_sinks == 0 and streamperf_kafka_up == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The accounting files are not being written
          description: "The sink has stopped, or cannot write to its disk. `streamperf status` says which."

      - alert: StreamperfCollectorStopped
        expr: streamperf_collector_up == 0 and ignoring (source) streamperf_kafka_up == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Nothing is collected from {{ $labels.source }}
          description: "Its collector has stopped, or its scheduler does not answer. `streamperf status` says which."

      - alert: StreamperfEventsExpired
        expr: increase(streamperf_expired_records_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted events before they were read
          description: "Import them again, and raise the retention of the input topics."

      - alert: StreamperfEventsRejected
        expr: increase(streamperf_rejected_total{kind!="expired"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Events are being rejected as {{ $labels.kind }}
          description: "`streamperf subscribe rejected --from-start --until-end` shows each with its reason."

  - name: streamperf-cluster
    rules:
      - alert: HpcNodesUnreachable
        expr: streamperf_nodes_unreachable > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: Nodes are unreachable
          description: "The dashboard's Nodes view lists them first. Report a node as removed if it is gone for good."

      - alert: HpcJobsStuck
        expr: streamperf_jobs_stuck > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Jobs are on unreachable nodes, or past their requested time
          description: "`streamperf jobs --stuck` lists them."

      - alert: HpcAttemptsLost
        expr: streamperf_alerts_recent{kind="lost"} >= 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} attempts were lost in the last hour"
          description: "The dashboard's Alerts panel, or `streamperf subscribe alerts`, gives their hosts."

      - alert: HpcCoresIdleWhileJobsWait
        expr: streamperf_cores_idle > 0.5 * streamperf_cores_online and streamperf_jobs_queued > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Half the cores are idle while jobs wait
          description: "Check the scheduler's limits and reservations against `streamperf jobs --state queued`."
