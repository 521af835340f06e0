# Prometheus alert rules for eddy. docs/operations.md says what to do about each.
groups:
  - name: eddy
    rules:
      # The lag rules leave out the instance, or each rebalance would restart their clock.
      - alert: EddyPartitionLag
        expr: max by (pipeline, group, topic, partition) (eddy_kafka_lag_records) > 1000
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.topic }}[{{ $labels.partition }}] is {{ $value }} records behind. Run: eddy status
            {{ with printf "eddy_kafka_lag_records{group=%q,topic=%q,partition=%q}" $labels.group $labels.topic $labels.partition | query }}{{ . | first | label "instance" }}{{ end }}

      - alert: EddyGroupLag
        expr: sum by (pipeline, group) (max by (pipeline, group, topic, partition) (eddy_kafka_lag_records)) > 1000
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} is {{ $value }} records behind.

      # increase() cannot see the letters written before a process was first scraped.
      - alert: EddyNewDeadLetters
        expr: >-
          sum by (pipeline) (
            (eddy_dead_letters_total unless eddy_dead_letters_total offset 10m) or increase(eddy_dead_letters_total[10m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} wrote dead letters in the last 10 minutes."

      - alert: EddyFailureRate
        expr: >-
          sum by (pipeline) (rate(eddy_records_total{outcome="failed"}[5m]))
          / sum by (pipeline) (rate(eddy_records_total{outcome!="interrupted"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} gives up on {{ $value | humanizePercentage }} of its records."

      - alert: EddyStalled
        expr: eddy_longest_call_seconds > 300
        labels: {severity: critical}
        annotations:
          summary: A call in or just after step {{ $labels.step }} has not returned for {{ $value | humanizeDuration }}.

      - alert: EddyRecordStuck
        expr: eddy_kafka_oldest_unsettled_seconds > 900
        labels: {severity: warning}
        annotations:
          summary: >-
            A record has held up {{ $labels.topic }}[{{ $labels.partition }}] for {{ $value | humanizeDuration }}.
            Run: eddy status {{ $labels.instance }}

      # A process with no partitions reports no lag.
      - alert: EddyNotConsuming
        expr: eddy_running == 0 or eddy_kafka_joined == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} is not running, or not in its group. Run: eddy status {{ $labels.instance }}"
