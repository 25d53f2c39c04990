# Copy these sections into your prometheus.yml. docs/guides/monitoring.md explains the setup.

rule_files:
  - edgeguard-rules.yml

scrape_configs:
  # The rules expect this job name, for daemons and workers alike.
  - job_name: edgeguard
    basic_auth:
      username: prometheus
      # The web UI's password.
      password_file: edgeguard-password
    static_configs:
      - targets: ["192.168.1.20:8130"]
