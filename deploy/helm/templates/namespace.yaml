{{- /* Helm cannot own the namespace that it stores the release in. */}}
{{- if ne .Release.Namespace "static-pod-operator" }}
{{- $namespace := .Files.Get "files/namespace.yaml" | fromYaml }}
{{- if include "openshift" . }}
{{- $_ := set $namespace.metadata "annotations" (dict "openshift.io/node-selector" "") }}
{{- $_ := set $namespace.metadata.labels "security.openshift.io/scc.podSecurityLabelSync" "false" }}
{{- end }}
{{ toYaml $namespace }}
{{- end }}
