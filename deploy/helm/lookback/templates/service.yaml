# Headless, so that clients see every replica. A cluster IP would hold each client to one.
apiVersion: v1
kind: Service
metadata:
  {{- include "lookback.metadata" (list .) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "lookback.selector" (list . "server") | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: metrics, port: 9464, targetPort: metrics}
