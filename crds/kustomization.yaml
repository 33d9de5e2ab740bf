# OpenShift has a ClusterOperator of its own, so the one in clusteroperator/ is apart.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [staticpodsets.yaml]
