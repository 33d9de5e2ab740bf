# The API's load balancer, on port 8443 of each control-plane node. Put in your own API servers.
# keepalived.yaml keeps a virtual IP in front of it. See docs/kubeadm.md.
apiVersion: v1
kind: ConfigMap
metadata: {name: haproxy, namespace: kube-system}
data:
  haproxy.cfg: |
    global
      log stdout format raw local0 notice
      maxconn 4000
      # When told to stop, serve on while keepalived moves the virtual IP. Then do not wait for watches.
      grace 3s
      hard-stop-after 1s

    defaults
      log global
      timeout connect 2s
      # A watch may be silent for long.
      timeout client 1h
      timeout server 1h

    listen api
      mode tcp
      bind :8443
      option redispatch 1
      option httpchk GET /readyz
      # Two failed checks fit within the API server's --shutdown-delay-duration.
      default-server check check-ssl verify none inter 1s fall 2 rise 2
      timeout check 5s
      server first 192.0.2.11:6443
      server second 192.0.2.12:6443
      server third 192.0.2.13:6443

    # keepalived asks here whether this node may hold the virtual IP.
    frontend fitness
      mode http
      bind 127.0.0.1:8444
      monitor-uri /
      monitor fail if { stopping } || { nbsrv(api) eq 0 }
---
apiVersion: staticpod.dev/v1alpha1
kind: StaticPodSet
metadata: {name: haproxy}
spec:
  nodeSelector:
    matchLabels: {node-role.kubernetes.io/control-plane: ""}
  # A cluster needs its balancer before it has an operator, so there may be a manifest already.
  existingManifest: Adopt
  checks:
  - {name: config, when: Before, command: [haproxy, -c, -f, /etc/haproxy/haproxy.cfg]}
  template:
    metadata: {namespace: kube-system}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      # The kubelet orders a node's shutdown by the number, not by the class.
      priority: 2000001000
      terminationGracePeriodSeconds: 10
      containers:
      - name: haproxy
        image: docker.io/library/haproxy:2.6
        command: [haproxy, -W, -db, -f, /etc/haproxy/haproxy.cfg]
        lifecycle:
          # This begins the `grace` above, whichever stop signal the image has.
          preStop: {exec: {command: [sh, -c, kill -USR1 1 && sleep 3]}}
        # Through the balancer to an API server: one that only listens is not ready.
        readinessProbe:
          httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 8443, path: /livez}
          periodSeconds: 1
          timeoutSeconds: 5
        resources:
          requests: {cpu: 50m, memory: 64Mi}
        securityContext:
          runAsUser: 99
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        volumeMounts: [{name: config, mountPath: /etc/haproxy}]
      volumes:
      - {name: config, configMap: {name: haproxy}}
