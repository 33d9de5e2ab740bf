{{ include "kept" (.Files.Get "files/staticpodsets.yaml") }}
{{- if not (include "openshift" .) }}
---
{{ include "kept" (.Files.Get "files/clusteroperators.yaml") }}
{{- end }}
