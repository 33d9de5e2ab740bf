apiVersion: apps/v1
kind: Deployment
metadata:
  name: static-pod-operator
  namespace: static-pod-operator
  labels: {app.kubernetes.io/name: static-pod-operator, app.kubernetes.io/component: controller}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: static-pod-operator, app.kubernetes.io/component: controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: static-pod-operator, app.kubernetes.io/component: controller}
    spec:
      serviceAccountName: static-pod-operator
      priorityClassName: system-cluster-critical
      terminationGracePeriodSeconds: 10
      tolerations:
      - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      - {key: node-role.kubernetes.io/master, operator: Exists}
      - {key: node-role.kubernetes.io/etcd, operator: Exists}
      - {key: CriticalAddonsOnly, operator: Exists}
      # Preferred, not required, so that both replicas run on a cluster of one node.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              matchLabelKeys: [pod-template-hash]
              labelSelector:
                matchLabels: {app.kubernetes.io/name: static-pod-operator, app.kubernetes.io/component: controller}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: operator
        image: static-pod-operator
        imagePullPolicy: IfNotPresent
        args: [run]
        env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        ports: [{name: http, containerPort: 8080}]
        livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
        readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 2, timeoutSeconds: 2}
        resources:
          # Enough for a set of 1,000 nodes: docs/speed.md. No limit, which would end the operator in a rollout.
          requests: {cpu: 10m, memory: 48Mi}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: static-pod-operator, namespace: static-pod-operator}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: static-pod-operator, app.kubernetes.io/component: controller}
