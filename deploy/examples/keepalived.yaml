# A virtual IP for the API, on one of the nodes where haproxy.yaml serves. Put in your own address and
# interface, and an image with keepalived, wget and a shell's tools. See docs/kubeadm.md.
apiVersion: v1
kind: ConfigMap
metadata: {name: keepalived, namespace: kube-system}
data:
  keepalived.conf: |
    global_defs {
      # Version 3 can advertise more often than once a second, which shortens a hand-over.
      vrrp_version 3
      enable_script_security
      script_user root
    }

    vrrp_script haproxy {
      script "/bin/wget -q -O /dev/null http://127.0.0.1:8444/"
      interval 1
      timeout 3
    }

    vrrp_instance api {
      interface eth0
      # No other virtual router on the network may have this number.
      virtual_router_id 43
      advert_int 0.5
      # Each move breaks every connection, so a node that returns does not take the address back.
      state BACKUP
      nopreempt
      virtual_ipaddress {
        192.0.2.100
      }
      track_script {
        haproxy
      }
      notify_backup "/bin/touch /run/electable"
      notify_master "/bin/touch /run/electable"
      notify_fault "/bin/rm -f /run/electable"
    }
---
apiVersion: staticpod.dev/v1alpha1
kind: StaticPodSet
metadata: {name: keepalived}
spec:
  nodeSelector:
    matchLabels: {node-role.kubernetes.io/control-plane: ""}
  # A cluster needs its address before it has an operator, so there may be a manifest already.
  existingManifest: Adopt
  template:
    metadata: {namespace: kube-system}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      # The kubelet orders a node's shutdown by the number, not by the class.
      priority: 2000001000
      terminationGracePeriodSeconds: 10
      containers:
      - name: keepalived
        image: registry.example.com/keepalived:2.2
        # --vrrp leaves out the part that would load the kernel's IPVS module.
        command: [keepalived, --vrrp, --dont-fork, --log-console, --no-syslog, --use-file, /etc/keepalived/keepalived.conf]
        # Ready means that this node holds the address, or could take it.
        readinessProbe:
          exec: {command: [test, -e, /run/electable]}
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests: {cpu: 10m, memory: 32Mi}
        securityContext:
          capabilities: {drop: [ALL], add: [NET_ADMIN, NET_RAW, SETGID, SETUID]}
        volumeMounts: [{name: config, mountPath: /etc/keepalived}]
      volumes:
      - {name: config, configMap: {name: keepalived}}
