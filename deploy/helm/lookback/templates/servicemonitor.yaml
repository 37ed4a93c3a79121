{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "lookback.metadata" (list . .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  # The alerts expect job="lookback".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "lookback.selector" (list . "server") | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ quote .Values.serviceMonitor.interval }}}
{{- end }}
