# For "promtool test rules": three sheep that all see the same trouble.
rule_files: [../../examples/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'sheepfold_findings{job="sheepfold",instance="a",code="waiting"}', values: 1+0x30}
      - {series: 'sheepfold_findings{job="sheepfold",instance="b",code="waiting"}', values: 1+0x30}
      - {series: 'sheepfold_findings{job="sheepfold",instance="c",code="no-quorum"}', values: 1+0x30}
      - {series: 'sheepfold_findings{job="sheepfold",instance="a",code="degraded"}', values: 1+0x30}
      - {series: 'sheepfold_findings{job="sheepfold",instance="b",code="degraded"}', values: 1+0x30}
      - {series: 'sheepfold_findings{job="sheepfold",instance="a",code="lost-data"}', values: 1+0x30}
      - {series: 'sheepfold_findings{job="sheepfold",instance="b",code="lost-data"}', values: 1+0x30}
      - {series: 'sheepfold_findings{job="sheepfold",instance="a",code="stuck"}', values: 1+0x30}
      - {series: 'sheepfold_findings{job="sheepfold",instance="b",code="stuck"}', values: 1+0x30}
      - {series: 'sheepfold_epoch{job="sheepfold",instance="a"}', values: 1+2x30}
      - {series: 'sheepfold_epoch{job="sheepfold",instance="b"}', values: 1+2x30}
      - {series: 'sheepfold_epoch{job="sheepfold",instance="c"}', values: 1+2x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="SheepfoldNotServing"}', value: 1}
          - {labels: '{alertname="SheepfoldDegraded"}', value: 1}
          - {labels: '{alertname="SheepfoldDataLost"}', value: 1}
          - {labels: '{alertname="SheepfoldNeedsAttention"}', value: 1}
          - {labels: '{alertname="SheepfoldMembershipFlaps"}', value: 1}
