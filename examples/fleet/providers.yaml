# A hybrid installation: this cluster gets the releases of two providers.
apiVersion: holdfast.dev/v1alpha1
kind: KustomizationSet
metadata:
  name: releases
spec:
  template:
    spec:
      sourceRef: {kind: GitRepository, name: releases}
      path: ./${provider}
      interval: 5m
      prune: true
  targets:
    - {name: aws, variables: {provider: aws}}
    - {name: vsphere, variables: {provider: vsphere}}
