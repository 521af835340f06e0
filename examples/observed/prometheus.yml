# Scrapes this example. From the repository's root:
#
#   prometheus --config.file=examples/observed/prometheus.yml --web.listen-address=localhost:9090 --storage.tsdb.path="$(mktemp -d)"
global:
  scrape_interval: 1s
  evaluation_interval: 1s
rule_files: [../../observe/deploy/alerts.yml]
scrape_configs:
  - job_name: billing
    static_configs:
      - targets: [localhost:9464]
