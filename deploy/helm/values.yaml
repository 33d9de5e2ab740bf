# Installers run the same image, with the same pull secrets.
image:
  repository: static-pod-operator
  # By default, the chart's appVersion.
  tag: ""
  # It takes the place of the tag.
  digest: ""
imagePullSecrets: []

replicas: 2
# Lets the operator start while the network plugin does not. A node then has room for one replica.
hostNetwork: false
# Found out by itself where Helm can ask the cluster. Set it for `helm template`.
openshift: false
# text or json.
logFormat: text
logLevel: info

# Each takes the place of the Deployment's own, if it is set.
resources: {}
nodeSelector: {}
tolerations: []
