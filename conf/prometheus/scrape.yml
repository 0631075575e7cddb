# Merge these two entries into prometheus.yml. The alerts rely on the job's name.
rule_files:
  - /etc/milterd/prometheus/alerts.yml

scrape_configs:
  - job_name: milterd
    static_configs:
      - targets: ["127.0.0.1:9895"]
