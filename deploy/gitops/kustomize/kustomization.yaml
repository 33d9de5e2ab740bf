# Teaches Kustomize the inside of a set. List it under `components:` beside your sets.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configurations: [fields.yaml]
