# For `promtool test rules`. Each alert is quiet at the first time, and fires at the second.
rule_files: [../../deploy/monitoring/alerts.yaml]
tests:
- interval: 1m
  input_series:
  - {series: 'staticpod_condition{set="etcd", condition="Available", reason="TooFewAvailable", pod="a"}', values: 0x20}
  - {series: 'staticpod_condition{set="web", condition="Available", reason="AsExpected", pod="a"}', values: 1x20}
  alert_rule_test:
  - {alertname: StaticPodSetUnavailable, eval_time: 4m}
  - alertname: StaticPodSetUnavailable
    eval_time: 6m
    exp_alerts:
    - exp_labels: {set: etcd, severity: critical}
      exp_annotations:
        summary: Too few nodes run the static pod etcd.
        runbook_url: docs/monitoring.md#staticpodsetunavailable
# A new reason and a new leader do not start the wait again.
- interval: 1m
  input_series:
  - {series: 'staticpod_condition{set="etcd", condition="Degraded", reason="PodNotReady", pod="a"}', values: 1x2 stale}
  - {series: 'staticpod_condition{set="etcd", condition="Degraded", reason="RevisionFailed", pod="b"}', values: _ _ _ 1x20}
  - {series: 'staticpod_condition{set="web", condition="Degraded", reason="AsExpected", pod="a"}', values: 0x20}
  alert_rule_test:
  - {alertname: StaticPodSetDegraded, eval_time: 4m}
  - alertname: StaticPodSetDegraded
    eval_time: 6m
    exp_alerts:
    - exp_labels: {set: etcd, severity: warning}
      exp_annotations:
        summary: The set etcd is Degraded.
        runbook_url: docs/monitoring.md#staticpodsetdegraded
- interval: 1m
  input_series:
  - {series: 'staticpod_condition{set="etcd", condition="Upgradeable", reason="Paused", pod="a"}', values: 0x400}
  - {series: 'staticpod_condition{set="web", condition="Upgradeable", reason="AsExpected", pod="a"}', values: 1x400}
  alert_rule_test:
  - {alertname: StaticPodSetHeld, eval_time: 5h}
  - alertname: StaticPodSetHeld
    eval_time: 361m
    exp_alerts:
    - exp_labels: {set: etcd, severity: warning}
      exp_annotations:
        summary: The nodes of etcd are held on different revisions.
        runbook_url: docs/monitoring.md#staticpodsetheld
- interval: 1m
  input_series:
  - {series: 'staticpod_installers_recreated_total{set="etcd"}', values: 0x20 0+1x20}
  - {series: 'staticpod_installers_recreated_total{set="web"}', values: 0x20 2x20}
  alert_rule_test:
  - {alertname: StaticPodInstallersDisappearing, eval_time: 22m}
  - alertname: StaticPodInstallersDisappearing
    eval_time: 30m
    exp_alerts:
    - exp_labels: {set: etcd, severity: warning}
      exp_annotations:
        summary: Something keeps deleting the installers of etcd.
        runbook_url: docs/monitoring.md#staticpodinstallersdisappearing
- interval: 1m
  input_series:
  - {series: 'staticpod_leader{pod="a"}', values: 1x9 stale}
  - {series: 'staticpod_leader{pod="b"}', values: 0x30}
  alert_rule_test:
  - {alertname: StaticPodOperatorDown, eval_time: 14m}
  - alertname: StaticPodOperatorDown
    eval_time: 16m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: No replica of static-pod-operator leads.
        runbook_url: docs/monitoring.md#staticpodoperatordown
- interval: 1m
  input_series:
  - {series: 'staticpod_certificates_expiring{set="etcd", pod="a"}', values: 0x9 2x20}
  - {series: 'staticpod_certificates_expiring{set="web", pod="a"}', values: 0x30}
  alert_rule_test:
  - {alertname: StaticPodCertificateExpiring, eval_time: 14m}
  - alertname: StaticPodCertificateExpiring
    eval_time: 16m
    exp_alerts:
    - exp_labels: {set: etcd, severity: warning}
      exp_annotations:
        summary: A certificate of etcd is near its end, and needs a person.
        runbook_url: docs/monitoring.md#staticpodcertificateexpiring
