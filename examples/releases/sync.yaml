apiVersion: v1
kind: Namespace
metadata:
  name: platform
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: releases
  namespace: platform
spec:
  url: https://git.example.com/releases
  ref: {branch: master}
  interval: 30s
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: aws-releases
  namespace: platform
spec:
  sourceRef: {kind: GitRepository, name: releases}
  path: ./aws
  prune: true
  interval: 5m
  retryInterval: 1m
  timeout: 3m
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: azure-releases
  namespace: platform
spec:
  sourceRef: {kind: GitRepository, name: releases}
  path: ./azure
  prune: true
  interval: 5m
  retryInterval: 1m
  timeout: 3m
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: vsphere-releases
  namespace: platform
spec:
  sourceRef: {kind: GitRepository, name: releases}
  path: ./vsphere
  prune: true
  interval: 5m
  retryInterval: 1m
  timeout: 3m
