# Make the token with: orchestrator token create --name prometheus --role metrics
rule_files:
  - rules.yaml
scrape_configs:
  - job_name: orchestrator
    authorization:
      credentials_file: /etc/prometheus/orchestrator-token
    static_configs:
      - targets: ["127.0.0.1:8787"]
