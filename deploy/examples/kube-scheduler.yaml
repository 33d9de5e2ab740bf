# The scheduler of a kubeadm cluster. Compare it with /etc/kubernetes/manifests/kube-scheduler.yaml
# on your nodes, and put in your own version. See docs/kubeadm.md.
apiVersion: staticpod.dev/v1alpha1
kind: StaticPodSet
metadata: {name: kube-scheduler}
spec:
  nodeSelector:
    matchLabels: {node-role.kubernetes.io/control-plane: ""}
  version: 1.34.3
  # The kubeconfig comes from kubeadm, so it goes first on a new node.
  existingManifest: Require
  template:
    metadata:
      namespace: kube-system
      labels: {component: kube-scheduler, tier: control-plane}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      # The kubelet orders a node's shutdown by the number, not by the class.
      priority: 2000001000
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: kube-scheduler
        image: registry.k8s.io/kube-scheduler:v1.34.3
        command:
        - kube-scheduler
        - --bind-address=127.0.0.1
        - --leader-elect=true
        - --kubeconfig=/etc/kubernetes/scheduler.conf
        - --authentication-kubeconfig=/etc/kubernetes/scheduler.conf
        - --authorization-kubeconfig=/etc/kubernetes/scheduler.conf
        # /readyz waits until the scheduler has read the cluster, so a standby is fit to take over.
        readinessProbe:
          httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10259, path: /readyz}
          periodSeconds: 1
          timeoutSeconds: 15
        startupProbe:
          httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10259, path: /livez}
          periodSeconds: 1
          timeoutSeconds: 15
          failureThreshold: 240
        livenessProbe:
          httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10259, path: /livez}
          timeoutSeconds: 15
          failureThreshold: 8
        resources:
          requests: {cpu: 100m}
        volumeMounts:
        - {name: kubeconfig, mountPath: /etc/kubernetes/scheduler.conf, readOnly: true}
      volumes:
      - {name: kubeconfig, hostPath: {path: /etc/kubernetes/scheduler.conf, type: File}}
