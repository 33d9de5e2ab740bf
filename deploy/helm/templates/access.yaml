{{ .Files.Get "files/rbac.yaml" }}
---
{{ .Files.Get "files/roles.yaml" }}
{{- if include "openshift" . }}
---
{{ .Files.Get "files/scc.yaml" }}
{{- end }}
