# The stacked etcd of a kubeadm cluster. Compare it with /etc/kubernetes/manifests/etcd.yaml on your
# nodes, and keep your own image. Apply kube-apiserver first. See docs/kubeadm.md.
apiVersion: staticpod.dev/v1alpha1
kind: StaticPodSet
metadata: {name: etcd}
spec:
  # `kubeadm join` sets this label after it has made the node a member.
  nodeSelector:
    matchLabels: {node-role.kubernetes.io/control-plane: ""}
  version: 3.6.5
  # A drain must not take a second member while one is being replaced.
  drainGuard: true
  template:
    metadata:
      namespace: kube-system
      # kubeadm finds the members by these.
      labels: {component: etcd, tier: control-plane}
      annotations:
        kubeadm.kubernetes.io/etcd.advertise-client-urls: https://$(node.host):2379
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      # The kubelet orders a node's shutdown by the number, not by the class.
      priority: 2000001000
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: etcd
        image: registry.k8s.io/etcd:3.6.5-0
        command:
        - etcd
        - --name=$(node.name)
        - --data-dir=/var/lib/etcd
        # A member with data ignores these three. One that has lost its data must stop, where with
        # `new` it would found an empty cluster and report itself healthy.
        - --initial-cluster-state=existing
        - --initial-cluster=$(node.name)=https://$(node.host):2380
        - --initial-advertise-peer-urls=https://$(node.host):2380
        - --advertise-client-urls=https://$(node.host):2379
        - --listen-client-urls=https://127.0.0.1:2379,https://$(node.host):2379
        - --listen-peer-urls=https://$(node.host):2380
        - --listen-metrics-urls=http://127.0.0.1:2381
        - --client-cert-auth=true
        - --trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
        - --cert-file=/etc/kubernetes/pki/etcd/server.crt
        - --key-file=/etc/kubernetes/pki/etcd/server.key
        - --peer-client-cert-auth=true
        - --peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
        - --peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt
        - --peer-key-file=/etc/kubernetes/pki/etcd/peer.key
        - --snapshot-count=10000
        # Before 3.6, etcd would refuse these as flags. As variables, it only warns of them.
        env:
        - {name: ETCD_FEATURE_GATES, value: InitialCorruptCheck=true}
        - {name: ETCD_WATCH_PROGRESS_NOTIFY_INTERVAL, value: 5s}
        # /readyz makes a linearizable read, which succeeds only once the member is back in its quorum
        # and has caught up. On an etcd that lacks /readyz and /livez, such as 3.4.16, use /health.
        readinessProbe:
          httpGet: {host: 127.0.0.1, port: 2381, path: /readyz}
          periodSeconds: 1
          timeoutSeconds: 15
        # /livez needs no quorum, so the loss of one does not restart the members that are left.
        startupProbe:
          httpGet: {host: 127.0.0.1, port: 2381, path: /livez}
          periodSeconds: 1
          timeoutSeconds: 15
          failureThreshold: 240
        livenessProbe:
          httpGet: {host: 127.0.0.1, port: 2381, path: /livez}
          timeoutSeconds: 15
          failureThreshold: 8
        resources:
          requests: {cpu: 100m, memory: 100Mi}
        volumeMounts:
        - {name: etcd-data, mountPath: /var/lib/etcd}
        - {name: etcd-certs, mountPath: /etc/kubernetes/pki/etcd, readOnly: true}
      volumes:
      # `kubeadm reset` finds the data by this volume's name.
      - {name: etcd-data, hostPath: {path: /var/lib/etcd, type: DirectoryOrCreate}}
      - {name: etcd-certs, hostPath: {path: /etc/kubernetes/pki/etcd, type: Directory}}
