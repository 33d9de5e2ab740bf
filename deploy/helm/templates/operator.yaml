{{- $documents := .Files.Get "files/deployment.yaml" | splitList "\n---\n" }}
{{- $deployment := first $documents | fromYaml }}
{{- $pod := $deployment.spec.template.spec }}
{{- $container := first $pod.containers }}

{{- $_ := set $deployment.spec "replicas" (int .Values.replicas) }}
{{- with .Values.image }}
{{- $version := empty .digest | ternary (print ":" (.tag | default $.Chart.AppVersion)) (print "@" .digest) }}
{{- $_ := set $container "image" (print .repository $version) }}
{{- end }}
{{- with .Values.resources }}{{ $_ := set $container "resources" . }}{{ end }}
{{- if include "openshift" . }}
{{- $_ := set $deployment.spec.template.metadata "annotations" (dict "openshift.io/required-scc" "nonroot-v2") }}
{{- end }}

{{- /* As deploy/host-network, which gives the reasons. */}}
{{- if .Values.hostNetwork }}
{{- $_ := set $deployment.spec "strategy" (dict "rollingUpdate" (dict "maxSurge" 0 "maxUnavailable" 1)) }}
{{- $_ := set $pod "hostNetwork" true }}
{{- $_ := set $pod "tolerations" (append $pod.tolerations (dict "key" "node.kubernetes.io/not-ready" "operator" "Exists" "effect" "NoSchedule")) }}
{{- $_ := set $container "args" (append $container.args "--listen=127.0.0.1:10280") }}
{{- $_ := set $container "ports" (list (dict "name" "http" "containerPort" 10280 "hostPort" 10280)) }}
{{- $_ := set $container.livenessProbe.httpGet "host" "127.0.0.1" }}
{{- $_ := set $container.readinessProbe.httpGet "host" "127.0.0.1" }}
{{- end }}

{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get $.Values $field }}{{ $_ := set $pod $field . }}{{ end }}
{{- end }}
{{- if ne .Values.logFormat "text" }}{{ $_ := set $container "args" (append $container.args (print "--log-format=" .Values.logFormat)) }}{{ end }}
{{- if ne .Values.logLevel "info" }}{{ $_ := set $container "args" (append $container.args (print "--log-level=" .Values.logLevel)) }}{{ end }}
{{ toYaml $deployment }}
{{- range rest $documents }}
---
{{ . }}
{{- end }}
---
{{ .Files.Get "files/service.yaml" }}
