# What deploy/kubernetes and deploy/openshift share.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../crds, namespace.yaml, rbac.yaml, roles.yaml, deployment.yaml, service.yaml]
