# Alerts for a Roost pool. Change the thresholds to suit yours.
groups:
  - name: roost
    rules:
      - alert: RoostNotScraped
        expr: up{job="roost"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The dashboard does not answer, or refuses the token.

      - alert: RoostDaemonDown
        expr: roost_daemon_up == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The {{ $labels.daemon }} does not answer. Run `roost doctor`.

      - alert: RoostNodeDown
        expr: roost_node_down_since_timestamp_seconds
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Node {{ $labels.node }} is down. If it is gone for good, use `roost node forget`.

      - alert: RoostNodeDiskLow
        expr: roost_node_disk_free_bytes / roost_node_disk_size_bytes < 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Node {{ $labels.node }} has {{ $value | humanizePercentage }} of its disk free.

      - alert: RoostJobsHeld
        expr: roost_user_jobs{state="held"} > 0
        for: 6h
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.user }} has had held jobs for six hours. `roost why` explains them."

      - alert: RoostNothingStarts
        expr: roost_jobs{state="idle"} > 0 and ignoring (state) roost_cores_reserved == 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: Jobs have waited for an hour while no core was in use. `roost why` explains them.

      - alert: RoostJobsFailing
        expr: >
          increase(roost_jobs_ended_total{outcome="failed"}[1h]) > 20
          and ignoring (outcome)
          increase(roost_jobs_ended_total{outcome="failed"}[1h])
          > ignoring (outcome) increase(roost_jobs_ended_total{outcome="succeeded"}[1h])
        labels: { severity: warning }
        annotations:
          summary: More jobs failed than succeeded in the last hour. `roost report --by node` shows where.
