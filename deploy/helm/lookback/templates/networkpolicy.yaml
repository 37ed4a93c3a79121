{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "lookback.metadata" (list .) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "lookback.selector" (list . "server") | nindent 6 }}
  # The server opens no connections, so there are no rules for egress.
  policyTypes: [Ingress, Egress]
  # A rule with no peers would admit everyone, so neither is ever left with none.
  ingress:
    - ports: [{port: grpc}]
      from:
        - podSelector:
            matchLabels:
              {{- include "lookback.selector" (list . "test") | nindent 14 }}
        {{- range .Values.networkPolicy.clients }}
        - {{ toJson . }}
        {{- end }}
    {{- with .Values.networkPolicy.scrapers }}
    - ports: [{port: metrics}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
