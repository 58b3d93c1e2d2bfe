# Each production cluster gets the folder of its own provider. To add a cluster:
#   kubectl create secret generic berlin --from-file=value=berlin.kubeconfig
#   kubectl label secret berlin holdfast.dev/cluster=berlin env=prod example.com/provider=vsphere
apiVersion: holdfast.dev/v1alpha1
kind: KustomizationSet
metadata:
  name: production
spec:
  template:
    metadata:
      labels:
        tier: prod
    spec:
      sourceRef: {kind: GitRepository, name: releases}
      path: ./${provider}
      interval: 5m
      prune: true
  targets:
    - clusterSelector:
        matchLabels:
          env: prod
      variablesFromLabels:
        provider: example.com/provider
  deletionPolicy: Orphan
