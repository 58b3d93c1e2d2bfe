apiVersion: platform.example.com/v1
kind: Release
metadata:
  name: vsphere-2.0.0
spec:
  state: active
  kubernetes: 1.34.3
  apps:
    cilium: 1.18.2
    coredns: 1.13.1
