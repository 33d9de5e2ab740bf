apiVersion: v1
kind: ConfigMap
metadata: {name: web, namespace: kube-system}
data:
  index.html: first page
---
apiVersion: staticpod.dev/v1alpha1
kind: StaticPodSet
metadata: {name: web}
spec:
  nodeSelector:
    matchLabels: {node-role.kubernetes.io/control-plane: ""}
  minReadySeconds: 2
  checks:
  - {name: has-a-page, when: Before, command: [cat, /www/index.html]}
  template:
    spec:
      hostNetwork: true
      containers:
      - name: web
        image: localhost/busybox:1
        command: [sh, -c, "trap 'exit 0' TERM; httpd -f -p 8000 -h /www & wait"]
        readinessProbe: {httpGet: {port: 8000}, periodSeconds: 1}
        volumeMounts: [{name: pages, mountPath: /www}]
      volumes:
      - {name: pages, configMap: {name: web}}
