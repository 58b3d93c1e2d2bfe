apiVersion: platform.example.com/v1
kind: Release
metadata:
  name: vsphere-1.0.0
spec:
  state: deprecated
  kubernetes: 1.33.5
  apps:
    cilium: 1.17.8
    coredns: 1.12.1
