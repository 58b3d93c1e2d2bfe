{{/* Empty unless the lockdown is asked for, by its value or by its flag. */}}
{{- define "holdfast.multiTenant" -}}
{{ if or .Values.multiTenant (has "--multi-tenant" .Values.flags) }}true{{ end }}
{{- end }}
