# Prometheus rules. Each runbook_url is a path in the project's repository.
groups:
- name: static-pod-operator
  rules:
  - alert: StaticPodSetUnavailable
    expr: max by (set) (staticpod_condition{condition="Available"}) == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Too few nodes run the static pod {{ $labels.set }}.
      runbook_url: docs/monitoring.md#staticpodsetunavailable
  - alert: StaticPodSetDegraded
    expr: max by (set) (staticpod_condition{condition="Degraded"}) == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The set {{ $labels.set }} is Degraded.
      runbook_url: docs/monitoring.md#staticpodsetdegraded
  - alert: StaticPodSetHeld
    expr: max by (set) (staticpod_condition{condition="Upgradeable"}) == 0
    for: 6h
    labels: {severity: warning}
    annotations:
      summary: The nodes of {{ $labels.set }} are held on different revisions.
      runbook_url: docs/monitoring.md#staticpodsetheld
  - alert: StaticPodInstallersDisappearing
    expr: sum by (set) (increase(staticpod_installers_recreated_total[15m])) > 5
    labels: {severity: warning}
    annotations:
      summary: Something keeps deleting the installers of {{ $labels.set }}.
      runbook_url: docs/monitoring.md#staticpodinstallersdisappearing
  - alert: StaticPodCertificateExpiring
    expr: max by (set) (staticpod_certificates_expiring) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A certificate of {{ $labels.set }} is near its end, and needs a person.
      runbook_url: docs/monitoring.md#staticpodcertificateexpiring
  - alert: StaticPodOperatorDown
    expr: absent(staticpod_leader == 1)
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: No replica of static-pod-operator leads.
      runbook_url: docs/monitoring.md#staticpodoperatordown
