# Runs the operator on the host network, so that it starts while the network plugin does not.
# A node has room for one replica. On a cluster of one node, add this to your own kustomization:
#   replicas: [{name: static-pod-operator, count: 1}]
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: static-pod-operator, namespace: static-pod-operator}
    spec:
      # A new replica may need the port that an old one holds.
      strategy:
        rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
      template:
        spec:
          hostNetwork: true
          containers:
          - name: operator
            # Port 8080 is often taken on a node, and only its kubelet needs the probes.
            args: [run, "--listen=127.0.0.1:10280"]
            ports:
            - {containerPort: 8080, $patch: delete}
            - {name: http, containerPort: 10280, hostPort: 10280}
            livenessProbe: {httpGet: {host: 127.0.0.1}}
            readinessProbe: {httpGet: {host: 127.0.0.1}}
          tolerations:
          - {key: node-role.kubernetes.io/control-plane, operator: Exists}
          - {key: node-role.kubernetes.io/master, operator: Exists}
          - {key: node-role.kubernetes.io/etcd, operator: Exists}
          - {key: CriticalAddonsOnly, operator: Exists}
          # A node with no network plugin is NotReady.
          - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
