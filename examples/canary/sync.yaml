# A shop in three namespaces, of which one gets each commit first. See docs/rollouts.md.
apiVersion: v1
kind: Namespace
metadata: {name: fleet}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: canary, namespace: fleet}
spec:
  url: https://git.example.com/canary
  ref: {branch: master}
  interval: 30s
---
apiVersion: holdfast.dev/v1alpha1
kind: SyncPolicy
metadata: {name: undo, namespace: fleet}
spec:
  rollback: {within: 10m}
---
apiVersion: holdfast.dev/v1alpha1
kind: KustomizationSet
metadata: {name: web, namespace: fleet}
spec:
  template:
    spec:
      sourceRef: {kind: GitRepository, name: canary}
      path: ./web
      prune: true
      interval: 10m
      timeout: 5m
      postBuild: {substitute: {site: "${cluster}"}}
  stages:
    - {name: canary, soak: 30m}
    - {name: prod, approval: true, maxParallel: 1}
  targets:
    - {name: canary, stage: canary}
    - {name: east, stage: prod}
    - {name: west, stage: prod}
