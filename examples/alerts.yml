# Prometheus alert rules for sheep that are scraped as the job "sheepfold"; see docs/monitoring.md.
groups:
  - name: sheepfold
    rules:
      - alert: SheepDown
        expr: up{job="sheepfold"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. The end of its sheep.log says why it stopped."

      - alert: SheepfoldNotServing
        expr: sheepfold_cluster_status{status=~"waiting|halted|read-only"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "I/O through {{ $labels.instance }} waits ({{ $labels.status }}). 'collie cluster info' says for whom."

      - alert: SheepfoldDegraded
        expr: sheepfold_cluster_status{status="degraded"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Some data has fewer copies than it should. 'collie cluster info' names who is absent."

      - alert: SheepfoldMembershipFlaps
        expr: delta(sheepfold_epoch[15m]) > 10 and sheepfold_epoch offset 15m > 0
        labels: {severity: warning}
        annotations:
          summary: "Nodes keep leaving and joining. 'collie cluster info -v' shows which."

      - alert: SheepfoldStoreNearlyFull
        expr: sheepfold_store_used_bytes / sheepfold_store_size_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The store of {{ $labels.instance }} is over 80% full. Add a node, or delete or trim VDIs."

      - alert: SheepfoldRecoveryOutOfSpace
        expr: sheepfold_recovery_out_of_space == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no room for the copies that it lacks. Add a node, or delete VDIs."

      - alert: SheepfoldRecoveryStalled
        expr: sheepfold_degraded_objects > 0 and rate(sheepfold_recovery_objects_total[10m]) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lacks objects and fetches none. See 'collie node recovery'."

      - alert: SheepfoldChecksumErrors
        expr: increase(sheepfold_checksum_errors_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} found bad blocks. Run 'collie cluster check', and look at its disk."

      - alert: SheepfoldSlowWrites
        expr: histogram_quantile(0.99, rate(sheepfold_nbd_request_duration_seconds_bucket{op="write"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One write in a hundred through {{ $labels.instance }} takes over a second. Look for a slow disk."
