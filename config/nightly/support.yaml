# A support agent's nightly evals: `orchestrator apply config/nightly`.
# The daemon needs SUPPORT_AGENT_URL, SUPPORT_AGENT_TOKEN, SLACK_WEBHOOK_URL and a model's key.
name: support

processes:
  - name: support-agent
    target:
      type: http
      url: ${SUPPORT_AGENT_URL}
      headers:
        Authorization: Bearer ${SUPPORT_AGENT_TOKEN}
      maxConcurrency: 10

evaluators:
  - name: right-queue
    type: exact-match
    targetOutputKey: queue
  - name: helpful-reply
    type: llm-judge-output
    targetOutputKey: reply
    model: gpt-4.1

evalSets:
  - name: tickets
    file: tickets.csv
    expected: [queue, reply]
    evaluatorRefs: [right-queue, helpful-reply]
    evaluatorWeights: {right-queue: 2}
    batchSize: 10
    timeoutMinutes: 2
  - name: smoke
    evaluatorRefs: [right-queue]
    evaluations:
      - name: a stolen card reaches the fraud team
        inputs: {message: Someone has taken my card and is using it.}
        expectedOutput: {queue: fraud}
        mustPass: true

schedules:
  - name: nightly
    evalSet: tickets
    cron: "0 2 * * *"
    timezone: Europe/London
    trials: 3
    confirm: true
  - name: hourly-smoke
    evalSet: smoke
    cron: "15 * * * *"

channels:
  - name: team
    type: slack
    url: ${SLACK_WEBHOOK_URL}
