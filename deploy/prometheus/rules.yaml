# Every daemon reports the whole installation, so the rules take `max` over instances.
groups:
  - name: orchestrator
    rules:
      - alert: OrchestratorDown
        expr: absent(up{job="orchestrator"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No daemon answers, or none can reach its database.

      - alert: OrchestratorScheduleOverdue
        expr: max by (tenant, schedule) (orchestrator_schedule_lag_seconds) > 300
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.schedule }} is overdue."

      - alert: OrchestratorSlotLost
        expr: max by (tenant, schedule) (orchestrator_schedule_last_slot_lost and orchestrator_schedule_active == 1) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.schedule }} missed or skipped its last slot."

      - alert: OrchestratorRunFailed
        expr: max by (tenant, schedule) (orchestrator_schedule_last_run_failed and orchestrator_schedule_active == 1) == 1
        labels: {severity: warning}
        annotations:
          summary: "The last run of {{ $labels.schedule }} failed."

      - alert: OrchestratorRunsStalled
        expr: |
          max by (tenant) (min_over_time(orchestrator_queue_depth[1h])) > 0
          and max by (tenant) (changes(orchestrator_queue_depth[1h])) == 0
          and max by (tenant) (orchestrator_queue_depth offset 1h) > 0
        labels: {severity: warning}
        annotations:
          summary: "The runs of {{ $labels.tenant }} have had no result for an hour."

      - alert: OrchestratorRunPaused
        expr: max by (tenant) (orchestrator_runs{status="Paused"}) > 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "A run of {{ $labels.tenant }} waits to be resumed or cancelled."

      - alert: OrchestratorAlertsUndelivered
        expr: max(orchestrator_alerts_undelivered) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Alerts are not reaching their channels.

      - alert: OrchestratorDiskLow
        expr: orchestrator_disk_free_bytes < 2^30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has under 1 GB free for its store."
