# The controller manager of a kubeadm cluster. Compare it with /etc/kubernetes/manifests/kube-controller-manager.yaml
# on your nodes, and put in your own version and, if it has them, its flags for pod ranges. See docs/kubeadm.md.
apiVersion: staticpod.dev/v1alpha1
kind: StaticPodSet
metadata: {name: kube-controller-manager}
spec:
  nodeSelector:
    matchLabels: {node-role.kubernetes.io/control-plane: ""}
  version: 1.34.3
  # The kubeconfig comes from kubeadm, so it goes first on a new node.
  existingManifest: Require
  template:
    metadata:
      namespace: kube-system
      labels: {component: kube-controller-manager, tier: control-plane}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      # The kubelet orders a node's shutdown by the number, not by the class.
      priority: 2000001000
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: kube-controller-manager
        image: registry.k8s.io/kube-controller-manager:v1.34.3
        command:
        - kube-controller-manager
        - --bind-address=127.0.0.1
        - --leader-elect=true
        - --kubeconfig=/etc/kubernetes/controller-manager.conf
        - --authentication-kubeconfig=/etc/kubernetes/controller-manager.conf
        - --authorization-kubeconfig=/etc/kubernetes/controller-manager.conf
        - --controllers=*,bootstrapsigner,tokencleaner
        - --use-service-account-credentials=true
        - --cluster-name=kubernetes
        - --client-ca-file=/etc/kubernetes/pki/ca.crt
        - --root-ca-file=/etc/kubernetes/pki/ca.crt
        - --cluster-signing-cert-file=/etc/kubernetes/pki/ca.crt
        - --cluster-signing-key-file=/etc/kubernetes/pki/ca.key
        - --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
        - --service-account-private-key-file=/etc/kubernetes/pki/sa.key
        # It has no /readyz. A standby is healthy too, so a fault in a controller shows only once it leads.
        readinessProbe:
          httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10257, path: /healthz}
          periodSeconds: 1
          timeoutSeconds: 15
        startupProbe:
          httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10257, path: /healthz}
          periodSeconds: 1
          timeoutSeconds: 15
          failureThreshold: 240
        livenessProbe:
          httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10257, path: /healthz}
          timeoutSeconds: 15
          failureThreshold: 8
        resources:
          requests: {cpu: 200m}
        volumeMounts:
        - {name: kubeconfig, mountPath: /etc/kubernetes/controller-manager.conf, readOnly: true}
        - {name: k8s-certs, mountPath: /etc/kubernetes/pki, readOnly: true}
        - {name: ca-certs, mountPath: /etc/ssl/certs, readOnly: true}
        - {name: etc-ca-certificates, mountPath: /etc/ca-certificates, readOnly: true}
        - {name: etc-pki-ca-trust, mountPath: /etc/pki/ca-trust, readOnly: true}
        - {name: etc-pki-tls-certs, mountPath: /etc/pki/tls/certs, readOnly: true}
        - {name: usr-local-share-ca-certificates, mountPath: /usr/local/share/ca-certificates, readOnly: true}
        - {name: usr-share-ca-certificates, mountPath: /usr/share/ca-certificates, readOnly: true}
      volumes:
      - {name: kubeconfig, hostPath: {path: /etc/kubernetes/controller-manager.conf, type: File}}
      - {name: k8s-certs, hostPath: {path: /etc/kubernetes/pki, type: Directory}}
      - {name: ca-certs, hostPath: {path: /etc/ssl/certs, type: DirectoryOrCreate}}
      # The links in /etc/ssl/certs lead into these, and without them no public CA is trusted. kubeadm
      # mounts those that a node has. Leave the others out if the node's /etc or /usr is read-only.
      - {name: etc-ca-certificates, hostPath: {path: /etc/ca-certificates, type: DirectoryOrCreate}}
      - {name: etc-pki-ca-trust, hostPath: {path: /etc/pki/ca-trust, type: DirectoryOrCreate}}
      - {name: etc-pki-tls-certs, hostPath: {path: /etc/pki/tls/certs, type: DirectoryOrCreate}}
      - {name: usr-local-share-ca-certificates, hostPath: {path: /usr/local/share/ca-certificates, type: DirectoryOrCreate}}
      - {name: usr-share-ca-certificates, hostPath: {path: /usr/share/ca-certificates, type: DirectoryOrCreate}}
