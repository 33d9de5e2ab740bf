# Installers and mirror pods need hostPath, the host's network and an SELinux type of their own,
# and only the SCC called privileged allows all three. No container of ours is privileged.
# It is cluster-wide for the dry run of a mirror pod, which is in the template's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: static-pod-operator-scc}
rules:
- apiGroups: [security.openshift.io]
  resources: [securitycontextconstraints]
  resourceNames: [privileged, nonroot-v2]
  verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: static-pod-operator-scc}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: static-pod-operator-scc}
subjects: [{kind: ServiceAccount, name: static-pod-operator, namespace: static-pod-operator}]
