# Adds the health check to argocd-cm. List it under `components:` where you install Argo CD.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
- name: argocd-cm
  behavior: merge
  files: [resource.customizations.health.staticpod.dev_StaticPodSet=health.lua]
  options: {disableNameSuffixHash: true}
