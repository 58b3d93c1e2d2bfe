apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: releases.platform.example.com
spec:
  group: platform.example.com
  scope: Cluster
  names: {kind: Release, plural: releases, singular: release}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: .spec.state}
        - {name: Kubernetes, type: string, jsonPath: .spec.kubernetes}
        - {name: Notes, type: string, jsonPath: .metadata.annotations.example\.com/notes}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [state, kubernetes]
              properties:
                state: {type: string, enum: [preview, active, deprecated]}
                kubernetes: {type: string}
                apps:
                  description: The version of each app that comes with the release.
                  type: object
                  additionalProperties: {type: string}
