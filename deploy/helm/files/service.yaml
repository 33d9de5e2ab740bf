# For Prometheus to find the replicas by.
apiVersion: v1
kind: Service
metadata:
  name: static-pod-operator
  namespace: static-pod-operator
  labels: {app.kubernetes.io/name: static-pod-operator, app.kubernetes.io/component: controller}
  annotations: {prometheus.io/scrape: "true"}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: static-pod-operator, app.kubernetes.io/component: controller}
  ports: [{name: http, port: 8080, targetPort: http}]
