# For `promtool test rules`: two daemons of one installation.
rule_files: [../../deploy/prometheus/rules.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="orchestrator",instance="a"}', values: 1x10 0x80}
      - {series: 'up{job="orchestrator",instance="b"}', values: 1x30 0x60}
      - {series: 'orchestrator_queue_depth{tenant="stuck",instance="a"}', values: 7x90}
      - {series: 'orchestrator_queue_depth{tenant="stuck",instance="b"}', values: 7x90}
      - {series: 'orchestrator_queue_depth{tenant="busy",instance="a"}', values: 500-1x90}
      - {series: 'orchestrator_queue_depth{tenant="idle",instance="a"}', values: 0x90}
      - {series: 'orchestrator_schedule_last_run_failed{tenant="t",schedule="on"}', values: 1x9}
      - {series: 'orchestrator_schedule_active{tenant="t",schedule="on"}', values: 1x9}
      - {series: 'orchestrator_schedule_last_run_failed{tenant="t",schedule="off"}', values: 1x9}
      - {series: 'orchestrator_schedule_active{tenant="t",schedule="off"}', values: 0x9}
    alert_rule_test:
      - {alertname: OrchestratorDown, eval_time: 25m, exp_alerts: []}
      - alertname: OrchestratorDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No daemon answers, or none can reach its database."}
      - {alertname: OrchestratorRunsStalled, eval_time: 30m, exp_alerts: []}
      - alertname: OrchestratorRunsStalled
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: stuck}
            exp_annotations: {summary: The runs of stuck have had no result for an hour.}
      - alertname: OrchestratorRunFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: t, schedule: "on"}
            exp_annotations: {summary: The last run of on failed.}
