# Alert rules for jobs started with `heeler run --metrics`. Give each training job a Prometheus job of its own,
# with all its nodes as targets, and fit the durations to its steps and checkpoints.
groups:
  - name: heeler
    rules:
      - alert: TrainingStalled
        expr: min by (job) (heeler_rank_quiet_seconds) > 600 and max by (job) (heeler_rank_step) > 0
        labels: {severity: critical}
        annotations:
          summary: "No rank of {{ $labels.job }} has made progress for 10 minutes. Run `heeler why` on a node."

      - alert: TrainingNotStarting
        expr: max by (job) (heeler_rank_step) == 0 or sum by (job) (heeler_ranks_running) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has not reached its first step in 30 minutes."

      - alert: TrainingRestartsOften
        expr: max by (job) (increase(heeler_restarts_total[1h])) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has restarted 3 times or more in an hour."

      - alert: TrainingOutOfRestarts
        expr: max by (job) (heeler_restarts_total >= heeler_restarts_allowed) > 0
        labels: {severity: warning}
        annotations:
          summary: "The next failure of {{ $labels.job }} will end it."

      - alert: TrainingSlowedDown
        expr: avg by (job) (heeler_rank_step_seconds) > 1.5 * avg by (job) (quantile_over_time(0.5, heeler_rank_step_seconds[6h]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The steps of {{ $labels.job }} take half as long again as usual."
