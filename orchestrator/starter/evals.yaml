# `orchestrator apply evals.yaml` sets this up, and `orchestrator serve` runs it every night.
# Data points are copied into the store, so apply again after editing cases.csv.
processes:
  - name: starter
    # Or your agent's URL, command:PROGRAM, or chat:MODEL.
    target: python:agent.py:answer

evalSets:
  - name: capitals
    file: cases.csv
    expected: answer
    evaluators: [exact-match:answer]

schedules:
  - evalSet: capitals
    cron: "0 2 * * *"
    timezone: UTC
