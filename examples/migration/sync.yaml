apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: shop
  namespace: shop
spec:
  url: https://git.example.com/migration
  ref: {branch: master}
  interval: 30s
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: shop
  namespace: shop
spec:
  sourceRef: {kind: GitRepository, name: shop}
  path: ./shop
  targetNamespace: shop
  prune: true
  interval: 5m
