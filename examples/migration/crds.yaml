# Only for a cluster that lacks the app platform: these would replace its CRDs.
apiVersion: v1
kind: Namespace
metadata:
  name: giantswarm
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: apps.application.giantswarm.io
spec:
  group: application.giantswarm.io
  scope: Namespaced
  names: {kind: App, plural: apps}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: charts.application.giantswarm.io
spec:
  group: application.giantswarm.io
  scope: Namespaced
  names: {kind: Chart, plural: charts}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
