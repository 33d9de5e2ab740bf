# The API server of a kubeadm cluster. Compare it with /etc/kubernetes/manifests/kube-apiserver.yaml on
# your nodes, and put in your own version, etcd members and service range. See docs/kubeadm.md.
apiVersion: staticpod.dev/v1alpha1
kind: StaticPodSet
metadata: {name: kube-apiserver}
spec:
  nodeSelector:
    matchLabels: {node-role.kubernetes.io/control-plane: ""}
  version: 1.34.3
  # The certificates come from kubeadm, so it goes first on a new node.
  existingManifest: Require
  template:
    metadata:
      namespace: kube-system
      # kubeadm finds the server by these.
      labels: {component: kube-apiserver, tier: control-plane}
      annotations:
        kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: $(node.host):6443
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      # The kubelet orders a node's shutdown by the number, not by the class.
      priority: 2000001000
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: kube-apiserver
        image: registry.k8s.io/kube-apiserver:v1.34.3
        command:
        - kube-apiserver
        - --advertise-address=$(node.ip)
        - --secure-port=6443
        - --service-cluster-ip-range=10.96.0.0/12
        # Every member, where kubeadm lists only the node's own: this server then outlasts its restart.
        - --etcd-servers=https://192.0.2.11:2379,https://192.0.2.12:2379,https://192.0.2.13:2379
        # Fail /readyz but go on serving, until the load balancer has noticed. Suit this to its checks.
        - --shutdown-delay-duration=3s
        # Without these, open watches keep the old server from ending until the kubelet kills it.
        - --shutdown-watch-termination-grace-period=2s
        - --shutdown-send-retry-after=true
        # A second server can then take this one's requests while it is replaced.
        - --permit-port-sharing=true
        - --allow-privileged=true
        - --authorization-mode=Node,RBAC
        - --enable-admission-plugins=NodeRestriction
        - --enable-bootstrap-token-auth=true
        - --client-ca-file=/etc/kubernetes/pki/ca.crt
        - --tls-cert-file=/etc/kubernetes/pki/apiserver.crt
        - --tls-private-key-file=/etc/kubernetes/pki/apiserver.key
        - --etcd-cafile=/etc/kubernetes/pki/etcd/ca.crt
        - --etcd-certfile=/etc/kubernetes/pki/apiserver-etcd-client.crt
        - --etcd-keyfile=/etc/kubernetes/pki/apiserver-etcd-client.key
        - --kubelet-client-certificate=/etc/kubernetes/pki/apiserver-kubelet-client.crt
        - --kubelet-client-key=/etc/kubernetes/pki/apiserver-kubelet-client.key
        - --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
        - --proxy-client-cert-file=/etc/kubernetes/pki/front-proxy-client.crt
        - --proxy-client-key-file=/etc/kubernetes/pki/front-proxy-client.key
        - --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
        - --requestheader-allowed-names=front-proxy-client
        - --requestheader-username-headers=X-Remote-User
        - --requestheader-group-headers=X-Remote-Group
        - --requestheader-extra-headers-prefix=X-Remote-Extra-
        - --service-account-issuer=https://kubernetes.default.svc.cluster.local
        - --service-account-key-file=/etc/kubernetes/pki/sa.pub
        - --service-account-signing-key-file=/etc/kubernetes/pki/sa.key
        # /readyz waits for etcd and for the server's caches.
        readinessProbe:
          httpGet: {scheme: HTTPS, host: $(node.ip), port: 6443, path: /readyz}
          periodSeconds: 1
          timeoutSeconds: 15
        startupProbe:
          httpGet: {scheme: HTTPS, host: $(node.ip), port: 6443, path: /livez}
          periodSeconds: 1
          timeoutSeconds: 15
          failureThreshold: 240
        livenessProbe:
          httpGet: {scheme: HTTPS, host: $(node.ip), port: 6443, path: /livez}
          timeoutSeconds: 15
          failureThreshold: 8
        resources:
          requests: {cpu: 250m}
        volumeMounts:
        - {name: k8s-certs, mountPath: /etc/kubernetes/pki, readOnly: true}
        - {name: ca-certs, mountPath: /etc/ssl/certs, readOnly: true}
        - {name: etc-ca-certificates, mountPath: /etc/ca-certificates, readOnly: true}
        - {name: etc-pki-ca-trust, mountPath: /etc/pki/ca-trust, readOnly: true}
        - {name: etc-pki-tls-certs, mountPath: /etc/pki/tls/certs, readOnly: true}
        - {name: usr-local-share-ca-certificates, mountPath: /usr/local/share/ca-certificates, readOnly: true}
        - {name: usr-share-ca-certificates, mountPath: /usr/share/ca-certificates, readOnly: true}
      volumes:
      - {name: k8s-certs, hostPath: {path: /etc/kubernetes/pki, type: Directory}}
      - {name: ca-certs, hostPath: {path: /etc/ssl/certs, type: DirectoryOrCreate}}
      # The links in /etc/ssl/certs lead into these, and without them no public CA is trusted. kubeadm
      # mounts those that a node has. Leave the others out if the node's /etc or /usr is read-only.
      - {name: etc-ca-certificates, hostPath: {path: /etc/ca-certificates, type: DirectoryOrCreate}}
      - {name: etc-pki-ca-trust, hostPath: {path: /etc/pki/ca-trust, type: DirectoryOrCreate}}
      - {name: etc-pki-tls-certs, hostPath: {path: /etc/pki/tls/certs, type: DirectoryOrCreate}}
      - {name: usr-local-share-ca-certificates, hostPath: {path: /usr/local/share/ca-certificates, type: DirectoryOrCreate}}
      - {name: usr-share-ca-certificates, hostPath: {path: /usr/share/ca-certificates, type: DirectoryOrCreate}}
