# Scrapes `roost dashboard` on this machine. Run it in this folder:
#
#   prometheus --config.file=prometheus.yml --web.listen-address=127.0.0.1:9090
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: roost
    authorization:
      credentials_file: token # It holds the dashboard's ROOST_DASHBOARD_TOKEN.
    static_configs:
      - targets: ["127.0.0.1:8080"]
