{{- if .Values.autoscaling.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "lookback.metadata" (list .) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "lookback.name" . }}}
  {{- with .Values.autoscaling }}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Pods
      pods:
        metric: {name: lookback_queue_length}
        target: {type: AverageValue, averageValue: {{ quote .queueLength }}}
  behavior:
    scaleDown: {stabilizationWindowSeconds: {{ .scaleDownSeconds }}}
  {{- end }}
{{- end }}
