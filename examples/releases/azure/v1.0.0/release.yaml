apiVersion: platform.example.com/v1
kind: Release
metadata:
  name: azure-1.0.0
  annotations:
    # Clusters still run this release, so it must outlive its folder.
    helm.sh/resource-policy: keep
spec:
  state: deprecated
  kubernetes: 1.33.5
  apps:
    cilium: 1.17.8
    coredns: 1.12.1
