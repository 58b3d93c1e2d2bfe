apiVersion: application.giantswarm.io/v1alpha1
kind: App
metadata:
  name: shop
  namespace: giantswarm
  finalizers: [operatorkit.giantswarm.io/app-operator-app]
spec:
  catalog: example
  name: shop
  namespace: shop
  version: 1.0.0
  kubeConfig: {inCluster: true}
---
apiVersion: application.giantswarm.io/v1alpha1
kind: Chart
metadata:
  name: shop
  namespace: giantswarm
  finalizers: [operatorkit.giantswarm.io/chart-operator-chart]
spec:
  name: shop
  namespace: shop
  version: 1.0.0
  tarballURL: https://charts.example.com/shop-1.0.0.tgz
