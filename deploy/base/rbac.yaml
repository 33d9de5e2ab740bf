apiVersion: v1
kind: ServiceAccount
metadata: {name: static-pod-operator, namespace: static-pod-operator}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: static-pod-operator}
rules:
# Patch is for the finalizer.
- {apiGroups: [staticpod.dev], resources: [staticpodsets], verbs: [get, list, watch, patch]}
- {apiGroups: [staticpod.dev], resources: [staticpodsets/status], verbs: [update, patch]}
- {apiGroups: [staticpod.dev, config.openshift.io], resources: [clusteroperators], verbs: [list, watch, create, patch, delete]}
- {apiGroups: [staticpod.dev, config.openshift.io], resources: [clusteroperators/status], verbs: [patch]}
- {apiGroups: [""], resources: [nodes, namespaces], verbs: [list, watch]}
# Only metadata is listed and watched. Content is read for the objects that a set mounts.
- {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list, watch]}
# Outside our namespace, create is a mirror pod's dry run, and patch annotates an outgoing one.
- {apiGroups: [""], resources: [pods], verbs: [list, watch, create, patch]}
# A failing probe is told of only in an event.
- {apiGroups: [""], resources: [events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: static-pod-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: static-pod-operator}
subjects: [{kind: ServiceAccount, name: static-pod-operator, namespace: static-pod-operator}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: static-pod-operator, namespace: static-pod-operator}
rules:
- {apiGroups: [""], resources: [pods], verbs: [get, delete]}
- {apiGroups: [""], resources: [secrets], verbs: [create, delete]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
# For drainGuard.
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: static-pod-operator, namespace: static-pod-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: static-pod-operator}
subjects: [{kind: ServiceAccount, name: static-pod-operator, namespace: static-pod-operator}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: static-pod-operator, namespace: kube-system}
rules:
# The digest key, once.
- {apiGroups: [""], resources: [secrets], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: static-pod-operator, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: static-pod-operator}
subjects: [{kind: ServiceAccount, name: static-pod-operator, namespace: static-pod-operator}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: static-pod-operator, namespace: default}
rules:
# The events of a cluster-scoped object are kept here.
- {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: static-pod-operator, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: static-pod-operator}
subjects: [{kind: ServiceAccount, name: static-pod-operator, namespace: static-pod-operator}]
