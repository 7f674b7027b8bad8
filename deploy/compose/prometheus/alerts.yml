groups:
  - name: beliefstream
    rules:
      - alert: BeliefstreamDown
        expr: up{job="beliefstream"} == 0 or beliefstream_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down, or not connected to its broker"
      - alert: BeliefstreamLostMessages
        # A loss is often found at start-up, before the first scrape, where increase() cannot see it.
        expr: >-
          beliefstream_suspected_lost_total + beliefstream_sessions_lost_total > 0
          unless beliefstream_suspected_lost_total + beliefstream_sessions_lost_total
          == beliefstream_suspected_lost_total offset 1h + beliefstream_sessions_lost_total offset 1h
        labels: {severity: critical}
        annotations:
          summary: "The broker dropped messages for {{ $labels.instance }}, or forgot its session"
      - alert: BeliefstreamRejecting
        expr: >-
          sum by (instance) (rate(beliefstream_rejections_total[10m]))
          > 0.05 * sum by (instance) (rate(beliefstream_messages_total[10m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} rejects more than one message in twenty; its dashboard says why"
      - alert: BeliefstreamSlowDisk
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(beliefstream_commit_seconds_bucket[10m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits on {{ $labels.instance }} take over half a second"
