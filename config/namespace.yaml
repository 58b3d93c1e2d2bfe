apiVersion: v1
kind: Namespace
metadata:
  name: holdfast-system
  labels:
    app.kubernetes.io/part-of: holdfast
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
