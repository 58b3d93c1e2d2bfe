commonAnnotations:
  example.com/provider: azure
transformers:
  - |
    apiVersion: builtin
    kind: PrefixSuffixTransformer
    metadata: {name: link-to-notes}
    prefix: https://example.com/azure/
    fieldSpecs:
      - {kind: Release, path: metadata/annotations/example.com\/notes}
resources:
  - v1.0.0
  - v2.0.0
