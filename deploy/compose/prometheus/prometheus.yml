global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: beliefstream
    authorization:
      credentials_file: /run/secrets/dashboard_token
    static_configs:
      - targets: ["beliefstream:8765"]
