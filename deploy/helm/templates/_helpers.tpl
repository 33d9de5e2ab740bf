{{- define "openshift" -}}
{{- if or .Values.openshift (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}true{{ end -}}
{{- end -}}

{{/* Deleting a CRD deletes its objects, so no tool may. */}}
{{- define "kept" -}}
{{- $annotations := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" -}}
{{- merge (fromYaml .) (dict "metadata" (dict "annotations" $annotations)) | toYaml -}}
{{- end -}}
