apiVersion: v2
name: lookback
description: GPU scan, reduce-by-key and compaction over gRPC
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
