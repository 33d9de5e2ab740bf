apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, scc.yaml]
patches:
- patch: |
    apiVersion: v1
    kind: Namespace
    metadata:
      name: static-pod-operator
      # A cluster-wide default node selector would keep installers off the control plane.
      annotations: {openshift.io/node-selector: ""}
      labels: {security.openshift.io/scc.podSecurityLabelSync: "false"}
- patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: static-pod-operator, namespace: static-pod-operator}
    spec:
      template:
        metadata:
          annotations: {openshift.io/required-scc: nonroot-v2}
