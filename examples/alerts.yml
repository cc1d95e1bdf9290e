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
        expr: count by (job) (sum by (job, instance) (sheepfold_findings{code=~"no-quorum|waiting|not-serving|read-only"}) > 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "I/O waits on {{ $value }} of the sheep. 'collie cluster health' says for whom."

      - alert: SheepfoldDataLost
        expr: max by (job) (sheepfold_findings{code="lost-data"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Some blocks cannot be read. 'collie cluster health' names the VDIs and ranges."

      - alert: SheepfoldDegraded
        expr: max by (job) (sheepfold_findings{code="degraded"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Some data has fewer copies than it should. 'collie cluster health' names who is absent."

      - alert: SheepfoldSlowNode
        expr: sheepfold_own_findings{code="slow"} > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The disk, sheep or network of {{ $labels.instance }} is slow. If it is set aside, its guests wait."

      - alert: SheepfoldDiskAbsent
        expr: sheepfold_own_findings{code="disk-absent"} > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does without a disk. 'collie node md info' there says which, and why."

      - alert: SheepfoldNeedsAttention
        expr: max by (job, code) (sheepfold_findings{code=~"held-out|no-answer|stuck|recovery-off|scrub-late|snapshot-missed|crowded-host"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "'collie cluster health' has a finding ({{ $labels.code }}), and its remedy."

      - alert: SheepfoldUpgradeUnfinished
        expr: max by (job, code) (sheepfold_findings{code=~"mixed-versions|upgrade-due"}) > 0
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: "An upgrade is not finished ({{ $labels.code }}). See 'collie cluster health'."

      - alert: SheepfoldMirrorBehind
        expr: max by (job, peer) (sheepfold_mirror_age_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: "A mirror has brought no new point for an hour. See 'collie mirror status'."

      - alert: SheepfoldMembershipFlaps
        expr: max by (job) (delta(sheepfold_epoch[15m]) and sheepfold_epoch offset 15m > 0) > 10
        labels: {severity: warning}
        annotations:
          summary: "Nodes keep leaving and joining. 'collie cluster info -v' shows which."

      - alert: SheepfoldStoreNearlyFull
        expr: sheepfold_own_findings{code="nearly-full"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The store of {{ $labels.instance }} is over 80% full. Add a node, or delete or trim VDIs."

      - alert: SheepfoldStoreFull
        expr: sheepfold_own_findings{code="full"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The store of {{ $labels.instance }}, or its file system, is full. Guests get ENOSPC."

      - alert: SheepfoldRecoveryOutOfSpace
        expr: sheepfold_own_findings{code="recovery-full"} > 0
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
