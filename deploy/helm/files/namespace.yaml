apiVersion: v1
kind: Namespace
metadata:
  name: static-pod-operator
  labels:
    # Installers mount two folders of the node, and use its network.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
