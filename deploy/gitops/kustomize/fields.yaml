# `images:` needs no entry: Kustomize looks in spec.template.spec of every kind.
nameReference:
- kind: ConfigMap
  version: v1
  fieldSpecs:
  - {kind: StaticPodSet, path: spec/template/spec/volumes/configMap/name}
  - {kind: StaticPodSet, path: spec/template/spec/volumes/projected/sources/configMap/name}
- kind: Secret
  version: v1
  fieldSpecs:
  - {kind: StaticPodSet, path: spec/template/spec/volumes/secret/secretName}
  - {kind: StaticPodSet, path: spec/template/spec/volumes/projected/sources/secret/name}
# The pod must be in the namespace of its files.
namespace:
- {kind: StaticPodSet, path: spec/template/metadata/namespace, create: true}
