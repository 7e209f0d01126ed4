# For `promtool test rules`. Each alert has a series that raises it, and one that must not.
rule_files: [../../examples/monitoring/alerts.yml]
evaluation_interval: 5m

tests:
  - interval: 5m
    input_series:
      - { series: 'up{job="roost",instance="bad"}', values: 0x80 }
      - { series: 'up{job="roost",instance="good"}', values: 1x80 }
      - { series: 'roost_daemon_up{daemon="schedd"}', values: 0x80 }
      - { series: 'roost_daemon_up{daemon="collector"}', values: 1x80 }
      - { series: 'roost_node_down_since_timestamp_seconds{node="bad"}', values: 1x80 }
      - { series: 'roost_node_down_since_timestamp_seconds{node="returned"}', values: 1 1 1 1 stale }
      - { series: 'roost_node_disk_free_bytes{node="bad"}', values: 5x80 }
      - { series: 'roost_node_disk_size_bytes{node="bad"}', values: 100x80 }
      - { series: 'roost_node_disk_free_bytes{node="good"}', values: 50x80 }
      - { series: 'roost_node_disk_size_bytes{node="good"}', values: 100x80 }
      - { series: 'roost_user_jobs{user="bad",state="held"}', values: 1x80 }
      - { series: 'roost_user_jobs{user="good",state="held"}', values: 0x40 1x40 }
      - { series: 'roost_jobs{instance="bad",state="idle"}', values: 3x80 }
      - { series: 'roost_cores_reserved{instance="bad"}', values: 0x80 }
      - { series: 'roost_jobs{instance="good",state="idle"}', values: 3x80 }
      - { series: 'roost_cores_reserved{instance="good"}', values: 8x80 }
      - { series: 'roost_jobs_ended_total{instance="bad",outcome="failed"}', values: 0+5x80 }
      - { series: 'roost_jobs_ended_total{instance="bad",outcome="succeeded"}', values: 0+1x80 }
      - { series: 'roost_jobs_ended_total{instance="good",outcome="failed"}', values: 0+5x80 }
      - { series: 'roost_jobs_ended_total{instance="good",outcome="succeeded"}', values: 0+90x80 }
    promql_expr_test:
      - expr: count by (alertname, instance, daemon, node, user) (ALERTS{alertstate="firing"})
        eval_time: 390m
        exp_samples:
          - { value: 1, labels: '{alertname="RoostNotScraped",instance="bad"}' }
          - { value: 1, labels: '{alertname="RoostDaemonDown",daemon="schedd"}' }
          - { value: 1, labels: '{alertname="RoostNodeDown",node="bad"}' }
          - { value: 1, labels: '{alertname="RoostNodeDiskLow",node="bad"}' }
          - { value: 1, labels: '{alertname="RoostJobsHeld",user="bad"}' }
          - { value: 1, labels: '{alertname="RoostNothingStarts",instance="bad"}' }
          - { value: 1, labels: '{alertname="RoostJobsFailing",instance="bad"}' }
