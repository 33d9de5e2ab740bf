{{ include "kept" (.Files.Get "files/staticpodsets.yaml") }}
{{- /* The ClusterOperator CRD is installed only where there is none, and upgraded only if this release made it. */}}
{{- $found := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "clusteroperators.config.openshift.io" }}
{{- $ours := eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found) .Release.Name }}
{{- $exists := or $found (.Capabilities.APIVersions.Has "config.openshift.io/v1") }}
{{- if and (not (include "openshift" .)) (or $ours (not $exists)) }}
---
{{ include "kept" (.Files.Get "files/clusteroperators.yaml") }}
{{- end }}
