# Generated from src/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
  labels:
    app.kubernetes.io/part-of: holdfast
  name: gitrepositories.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-sources
    kind: GitRepository
    listKind: GitRepositoryList
    plural: gitrepositories
    shortNames:
    - gitrepo
    singular: gitrepository
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.url
      name: URL
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A custom resource that holdfast serves.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A Git repository to poll, and the revision of it to follow.
            properties:
              ignore:
                description: Files to leave out, in the form of .gitignore.
                type: string
              include:
                description: Other GitRepositories whose files become part of this
                  one.
                items:
                  properties:
                    fromPath:
                      description: The folder to take. The default is the root.
                      type: string
                    repository:
                      description: Names an object in the same namespace.
                      properties:
                        name:
                          type: string
                      required:
                      - name
                      type: object
                    toPath:
                      description: Where to put it. The default is the repository's
                        name.
                      type: string
                  required:
                  - repository
                  type: object
                type: array
              interval:
                description: How often to ask for a new revision.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              provider:
                description: Who issues the credentials.
                enum:
                - generic
                - aws
                - azure
                - github
                type: string
              proxySecretRef:
                description: The Secret that holds a proxy's address and credentials.
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
              recurseSubmodules:
                description: Fetch submodules too.
                type: boolean
              ref:
                description: The revision to follow. The default is the branch master.
                properties:
                  branch:
                    type: string
                  commit:
                    type: string
                  name:
                    description: A full reference, such as refs/pull/7/head.
                    type: string
                  semver:
                    description: 'A range of versions: the highest tag in it is used.'
                    type: string
                  tag:
                    type: string
                type: object
              secretRef:
                description: The Secret that holds the credentials.
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
              serviceAccountName:
                description: The account for a cloud's workload identity.
                type: string
              sparseCheckout:
                description: The only folders to keep.
                items:
                  type: string
                type: array
              suspend:
                description: Stay at the current revision.
                type: boolean
              timeout:
                default: 60s
                description: How long one poll and fetch may take.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m))+$
                type: string
              url:
                description: The repository's HTTP, HTTPS or SSH address.
                pattern: ^(http|https|ssh)://.*$
                type: string
              verify:
                description: Accept only revisions that a trusted key has signed.
                properties:
                  mode:
                    default: HEAD
                    description: 'What must be signed: the commit, the tag, or both.'
                    enum:
                    - head
                    - HEAD
                    - Tag
                    - TagAndHEAD
                    type: string
                  secretRef:
                    description: The Secret that holds the trusted public keys.
                    properties:
                      name:
                        type: string
                    required:
                    - name
                    type: object
                required:
                - secretRef
                type: object
            required:
            - interval
            - url
            type: object
            x-kubernetes-validations:
            - message: serviceAccountName needs the provider aws or azure
              rule: '!has(self.serviceAccountName) || (has(self.provider) && self.provider
                in [''aws'', ''azure''])'
          status:
            default:
              observedGeneration: -1
            description: The status of every kind. Each has only some of these fields
              in its CRD.
            properties:
              artifact:
                description: The last good revision.
                properties:
                  digest:
                    pattern: ^[a-z0-9]+(?:[.+_-][a-z0-9]+)*:[a-zA-Z0-9=_-]+$
                    type: string
                  lastUpdateTime:
                    format: date-time
                    type: string
                  metadata:
                    additionalProperties:
                      type: string
                    type: object
                  path:
                    type: string
                  revision:
                    type: string
                  size:
                    format: int64
                    type: integer
                  url:
                    type: string
                required:
                - digest
                - lastUpdateTime
                - path
                - revision
                - url
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that this condition
                        describes.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              includedArtifacts:
                items:
                  description: The files of one revision, as a tarball.
                  properties:
                    digest:
                      pattern: ^[a-z0-9]+(?:[.+_-][a-z0-9]+)*:[a-zA-Z0-9=_-]+$
                      type: string
                    lastUpdateTime:
                      format: date-time
                      type: string
                    metadata:
                      additionalProperties:
                        type: string
                      type: object
                    path:
                      type: string
                    revision:
                      type: string
                    size:
                      format: int64
                      type: integer
                    url:
                      type: string
                  required:
                  - digest
                  - lastUpdateTime
                  - path
                  - revision
                  - url
                  type: object
                type: array
              lastHandledReconcileAt:
                description: The last value of reconcile.fluxcd.io/requestedAt that
                  was acted on.
                type: string
              observedGeneration:
                format: int64
                type: integer
              observedIgnore:
                type: string
              observedInclude:
                items:
                  properties:
                    fromPath:
                      description: The folder to take. The default is the root.
                      type: string
                    repository:
                      description: Names an object in the same namespace.
                      properties:
                        name:
                          type: string
                      required:
                      - name
                      type: object
                    toPath:
                      description: Where to put it. The default is the repository's
                        name.
                      type: string
                  required:
                  - repository
                  type: object
                type: array
              observedRecurseSubmodules:
                type: boolean
              observedSparseCheckout:
                items:
                  type: string
                type: array
              sourceVerificationMode:
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
  labels:
    app.kubernetes.io/part-of: holdfast
  name: ocirepositories.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-sources
    kind: OCIRepository
    listKind: OCIRepositoryList
    plural: ocirepositories
    shortNames:
    - ocirepo
    singular: ocirepository
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.url
      name: URL
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A custom resource that holdfast serves.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: An artifact in a registry.
            properties:
              certSecretRef:
                description: The Secret that holds an authority to trust, or a client
                  certificate.
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
              ignore:
                description: Files to leave out, in the form of .gitignore.
                type: string
              insecure:
                description: Allow plain HTTP and, without certSecretRef, any certificate.
                type: boolean
              interval:
                description: How often to ask for a new revision.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              layerSelector:
                description: Which layer is the artifact. The default is the first.
                properties:
                  mediaType:
                    type: string
                  operation:
                    description: Whether to unpack it and leave out ignored files,
                      which is the default, or to keep its bytes.
                    enum:
                    - extract
                    - copy
                    type: string
                type: object
              provider:
                default: generic
                description: Who issues the credentials.
                enum:
                - generic
                - aws
                - azure
                - gcp
                type: string
              proxySecretRef:
                description: The Secret that holds a proxy's address and credentials.
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
              ref:
                description: The revision to follow. The default is the tag latest.
                properties:
                  digest:
                    type: string
                  semver:
                    description: 'A range of versions: the highest tag in it is used.'
                    type: string
                  semverFilter:
                    description: A regular expression that those tags must match.
                    type: string
                  tag:
                    type: string
                type: object
              secretRef:
                description: The Secret that holds a Docker config.
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
              serviceAccountName:
                description: The account whose imagePullSecrets hold more.
                type: string
              suspend:
                description: Stay at the current revision.
                type: boolean
              timeout:
                default: 60s
                description: How long one poll and fetch may take.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m))+$
                type: string
              url:
                description: The repository's address, with no tag.
                pattern: ^oci://.*$
                type: string
              verify:
                description: Whose signature an artifact in a registry must have.
                properties:
                  matchOIDCIdentity:
                    description: Who may have made a keyless signature. One match
                      is enough.
                    items:
                      properties:
                        issuer:
                          description: A regular expression.
                          type: string
                        subject:
                          description: A regular expression.
                          type: string
                      required:
                      - issuer
                      - subject
                      type: object
                    type: array
                  provider:
                    default: cosign
                    enum:
                    - cosign
                    - notation
                    type: string
                  secretRef:
                    description: The Secret whose keys that end in .pub are trusted.
                      Without it, signatures are keyless.
                    properties:
                      name:
                        type: string
                    required:
                    - name
                    type: object
                  trustedRootSecretRef:
                    description: The Secret whose trusted_root.json replaces Sigstore's
                      public root.
                    properties:
                      name:
                        type: string
                    required:
                    - name
                    type: object
                required:
                - provider
                type: object
            required:
            - interval
            - url
            type: object
          status:
            default:
              observedGeneration: -1
            description: The status of every kind. Each has only some of these fields
              in its CRD.
            properties:
              artifact:
                description: The last good revision.
                properties:
                  digest:
                    pattern: ^[a-z0-9]+(?:[.+_-][a-z0-9]+)*:[a-zA-Z0-9=_-]+$
                    type: string
                  lastUpdateTime:
                    format: date-time
                    type: string
                  metadata:
                    additionalProperties:
                      type: string
                    type: object
                  path:
                    type: string
                  revision:
                    type: string
                  size:
                    format: int64
                    type: integer
                  url:
                    type: string
                required:
                - digest
                - lastUpdateTime
                - path
                - revision
                - url
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that this condition
                        describes.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              lastHandledReconcileAt:
                description: The last value of reconcile.fluxcd.io/requestedAt that
                  was acted on.
                type: string
              observedGeneration:
                format: int64
                type: integer
              observedIgnore:
                type: string
              observedLayerSelector:
                description: Which layer is the artifact. The default is the first.
                properties:
                  mediaType:
                    type: string
                  operation:
                    description: Whether to unpack it and leave out ignored files,
                      which is the default, or to keep its bytes.
                    enum:
                    - extract
                    - copy
                    type: string
                type: object
              url:
                description: Where the artifact is served.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
  labels:
    app.kubernetes.io/part-of: holdfast
  name: helmrepositories.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-sources
    kind: HelmRepository
    listKind: HelmRepositoryList
    plural: helmrepositories
    shortNames:
    - helmrepo
    singular: helmrepository
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.url
      name: URL
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A custom resource that holdfast serves.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A repository of charts.
            properties:
              accessFrom:
                description: It has no effect.
                properties:
                  namespaceSelectors:
                    items:
                      properties:
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                    type: array
                required:
                - namespaceSelectors
                type: object
              certSecretRef:
                description: The Secret that holds an authority to trust, or a client
                  certificate.
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
              insecure:
                description: Allow plain HTTP to a registry.
                type: boolean
              interval:
                description: How often to ask for a new index.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              passCredentials:
                description: Send them also to another host that the index names.
                type: boolean
              provider:
                default: generic
                description: Who issues the credentials.
                enum:
                - generic
                - aws
                - azure
                - gcp
                type: string
              secretRef:
                description: The Secret that holds the credentials.
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
              suspend:
                description: Stay at the current revision.
                type: boolean
              timeout:
                description: How long one poll and fetch may take.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m))+$
                type: string
              type:
                description: With oci, it is only an address and a login, and has
                  no artifact.
                enum:
                - default
                - oci
                type: string
              url:
                pattern: ^(http|https|oci)://.*$
                type: string
            required:
            - url
            type: object
          status:
            default:
              observedGeneration: -1
            description: The status of every kind. Each has only some of these fields
              in its CRD.
            properties:
              artifact:
                description: The last good revision.
                properties:
                  digest:
                    pattern: ^[a-z0-9]+(?:[.+_-][a-z0-9]+)*:[a-zA-Z0-9=_-]+$
                    type: string
                  lastUpdateTime:
                    format: date-time
                    type: string
                  metadata:
                    additionalProperties:
                      type: string
                    type: object
                  path:
                    type: string
                  revision:
                    type: string
                  size:
                    format: int64
                    type: integer
                  url:
                    type: string
                required:
                - digest
                - lastUpdateTime
                - path
                - revision
                - url
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that this condition
                        describes.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              lastHandledReconcileAt:
                description: The last value of reconcile.fluxcd.io/requestedAt that
                  was acted on.
                type: string
              observedGeneration:
                format: int64
                type: integer
              url:
                description: Where the artifact is served.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
  labels:
    app.kubernetes.io/part-of: holdfast
  name: helmcharts.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-sources
    kind: HelmChart
    listKind: HelmChartList
    plural: helmcharts
    shortNames:
    - hc
    singular: helmchart
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.chart
      name: Chart
      type: string
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .spec.sourceRef.kind
      name: Source Kind
      type: string
    - jsonPath: .spec.sourceRef.name
      name: Source Name
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A custom resource that holdfast serves.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: One chart of a repository, of Git or of a bucket.
            properties:
              chart:
                description: Its name in a repository, or else the path of its folder
                  or archive.
                type: string
              ignoreMissingValuesFiles:
                type: boolean
              interval:
                description: How often to look for a new version.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              reconcileStrategy:
                default: ChartVersion
                description: 'What makes a new artifact: a new version of the chart,
                  or any new revision of the source.'
                enum:
                - ChartVersion
                - Revision
                type: string
              sourceRef:
                properties:
                  apiVersion:
                    type: string
                  kind:
                    enum:
                    - HelmRepository
                    - GitRepository
                    - Bucket
                    type: string
                  name:
                    type: string
                required:
                - kind
                - name
                type: object
              suspend:
                description: Stay at the current revision.
                type: boolean
              valuesFiles:
                description: They are merged in order, and replace the chart's values.yaml.
                items:
                  type: string
                type: array
              verify:
                description: Whose signature an artifact in a registry must have.
                properties:
                  matchOIDCIdentity:
                    description: Who may have made a keyless signature. One match
                      is enough.
                    items:
                      properties:
                        issuer:
                          description: A regular expression.
                          type: string
                        subject:
                          description: A regular expression.
                          type: string
                      required:
                      - issuer
                      - subject
                      type: object
                    type: array
                  provider:
                    default: cosign
                    enum:
                    - cosign
                    - notation
                    type: string
                  secretRef:
                    description: The Secret whose keys that end in .pub are trusted.
                      Without it, signatures are keyless.
                    properties:
                      name:
                        type: string
                    required:
                    - name
                    type: object
                required:
                - provider
                type: object
              version:
                default: '*'
                description: A version or a range. It counts only for a repository.
                type: string
            required:
            - chart
            - interval
            - sourceRef
            type: object
            x-kubernetes-validations:
            - message: verify needs a HelmRepository as the source
              rule: '!has(self.verify) || self.sourceRef.kind == ''HelmRepository'''
          status:
            default:
              observedGeneration: -1
            description: The status of every kind. Each has only some of these fields
              in its CRD.
            properties:
              artifact:
                description: The last good revision.
                properties:
                  digest:
                    pattern: ^[a-z0-9]+(?:[.+_-][a-z0-9]+)*:[a-zA-Z0-9=_-]+$
                    type: string
                  lastUpdateTime:
                    format: date-time
                    type: string
                  metadata:
                    additionalProperties:
                      type: string
                    type: object
                  path:
                    type: string
                  revision:
                    type: string
                  size:
                    format: int64
                    type: integer
                  url:
                    type: string
                required:
                - digest
                - lastUpdateTime
                - path
                - revision
                - url
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that this condition
                        describes.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              lastHandledReconcileAt:
                description: The last value of reconcile.fluxcd.io/requestedAt that
                  was acted on.
                type: string
              observedChartName:
                type: string
              observedGeneration:
                format: int64
                type: integer
              observedSourceArtifactRevision:
                type: string
              observedValuesFiles:
                items:
                  type: string
                type: array
              url:
                description: Where the artifact is served.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
  labels:
    app.kubernetes.io/part-of: holdfast
  name: buckets.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-sources
    kind: Bucket
    listKind: BucketList
    plural: buckets
    singular: bucket
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.endpoint
      name: Endpoint
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A custom resource that holdfast serves.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The objects of a bucket.
            properties:
              bucketName:
                type: string
              certSecretRef:
                description: The Secret that holds an authority to trust, or a client
                  certificate.
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
              endpoint:
                description: The server's host and port, with no scheme.
                type: string
              ignore:
                description: Files to leave out, in the form of .gitignore.
                type: string
              insecure:
                description: Use plain HTTP.
                type: boolean
              interval:
                description: How often to ask for a new revision.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              prefix:
                description: Take only the keys that begin with this.
                type: string
              provider:
                default: generic
                description: Who issues the credentials.
                enum:
                - generic
                - aws
                - gcp
                - azure
                type: string
              proxySecretRef:
                description: The Secret that holds a proxy's address and credentials.
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
              region:
                type: string
              secretRef:
                description: The Secret that holds accesskey and secretkey.
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
              serviceAccountName:
                description: The account for a cloud's workload identity.
                type: string
              sts:
                description: A service that issues temporary credentials.
                properties:
                  certSecretRef:
                    description: Names an object in the same namespace.
                    properties:
                      name:
                        type: string
                    required:
                    - name
                    type: object
                  endpoint:
                    pattern: ^(http|https)://.*$
                    type: string
                  provider:
                    enum:
                    - aws
                    - ldap
                    type: string
                  secretRef:
                    description: Names an object in the same namespace.
                    properties:
                      name:
                        type: string
                    required:
                    - name
                    type: object
                required:
                - endpoint
                - provider
                type: object
              suspend:
                description: Stay at the current revision.
                type: boolean
              timeout:
                default: 60s
                description: How long one poll and fetch may take.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m))+$
                type: string
            required:
            - bucketName
            - endpoint
            - interval
            type: object
            x-kubernetes-validations:
            - message: sts.provider must be aws with the provider aws, or ldap with
                the provider generic
              rule: '!has(self.sts) || [self.provider, self.sts.provider] in [[''aws'',
                ''aws''], [''generic'', ''ldap'']]'
            - message: the sts provider aws takes no secretRef and no certSecretRef
              rule: '!has(self.sts) || self.sts.provider != ''aws'' || !(has(self.sts.secretRef)
                || has(self.sts.certSecretRef))'
            - message: serviceAccountName needs a cloud's provider, and no secretRef
              rule: '!has(self.serviceAccountName) || (self.provider != ''generic''
                && !has(self.secretRef))'
          status:
            default:
              observedGeneration: -1
            description: The status of every kind. Each has only some of these fields
              in its CRD.
            properties:
              artifact:
                description: The last good revision.
                properties:
                  digest:
                    pattern: ^[a-z0-9]+(?:[.+_-][a-z0-9]+)*:[a-zA-Z0-9=_-]+$
                    type: string
                  lastUpdateTime:
                    format: date-time
                    type: string
                  metadata:
                    additionalProperties:
                      type: string
                    type: object
                  path:
                    type: string
                  revision:
                    type: string
                  size:
                    format: int64
                    type: integer
                  url:
                    type: string
                required:
                - digest
                - lastUpdateTime
                - path
                - revision
                - url
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that this condition
                        describes.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              lastHandledReconcileAt:
                description: The last value of reconcile.fluxcd.io/requestedAt that
                  was acted on.
                type: string
              observedGeneration:
                format: int64
                type: integer
              observedIgnore:
                type: string
              url:
                description: Where the artifact is served.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
  labels:
    app.kubernetes.io/part-of: holdfast
  name: externalartifacts.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-sources
    kind: ExternalArtifact
    listKind: ExternalArtifactList
    plural: externalartifacts
    shortNames:
    - ea
    singular: externalartifact
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.sourceRef.name
      name: Source
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A custom resource that holdfast serves.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: An artifact that an ArtifactGenerator or some other controller
              makes.
            properties:
              sourceRef:
                description: The object that it is made for.
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                required:
                - kind
                - name
                type: object
            type: object
          status:
            description: The status of every kind. Each has only some of these fields
              in its CRD.
            properties:
              artifact:
                description: The last good revision.
                properties:
                  digest:
                    pattern: ^[a-z0-9]+(?:[.+_-][a-z0-9]+)*:[a-zA-Z0-9=_-]+$
                    type: string
                  lastUpdateTime:
                    format: date-time
                    type: string
                  metadata:
                    additionalProperties:
                      type: string
                    type: object
                  path:
                    type: string
                  revision:
                    type: string
                  size:
                    format: int64
                    type: integer
                  url:
                    type: string
                required:
                - digest
                - lastUpdateTime
                - path
                - revision
                - url
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that this condition
                        describes.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
  labels:
    app.kubernetes.io/part-of: holdfast
  name: artifactgenerators.source.extensions.fluxcd.io
spec:
  group: source.extensions.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-sources
    kind: ArtifactGenerator
    listKind: ArtifactGeneratorList
    plural: artifactgenerators
    shortNames:
    - ag
    singular: artifactgenerator
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A custom resource that holdfast serves.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Makes ExternalArtifacts of the files of other sources.
            properties:
              artifacts:
                items:
                  properties:
                    copy:
                      description: They are carried out in order.
                      items:
                        properties:
                          exclude:
                            description: Globs of what to leave out.
                            items:
                              type: string
                            maxItems: 100
                            type: array
                          from:
                            description: A file, a folder or a glob, such as @repo/apps/**.
                            maxLength: 1024
                            minLength: 1
                            pattern: ^@([a-z0-9]([a-z0-9_-]*[a-z0-9])?)/(.*)$
                            type: string
                          strategy:
                            description: Whether to replace a file, merge YAML into
                              it, or unpack a tarball.
                            enum:
                            - Overwrite
                            - Merge
                            - Extract
                            type: string
                          to:
                            maxLength: 1024
                            minLength: 1
                            pattern: ^@(artifact)/(.*)$
                            type: string
                        required:
                        - from
                        - to
                        type: object
                      minItems: 1
                      type: array
                    name:
                      maxLength: 253
                      minLength: 1
                      type: string
                    originRevision:
                      description: The source whose origin revision it carries.
                      maxLength: 64
                      pattern: ^@([a-z0-9]([a-z0-9_-]*[a-z0-9])?)$
                      type: string
                    revision:
                      description: The source whose revision it takes. The default
                        is a digest of its files.
                      maxLength: 64
                      pattern: ^@([a-z0-9]([a-z0-9_-]*[a-z0-9])?)$
                      type: string
                  required:
                  - copy
                  - name
                  type: object
                maxItems: 1000
                minItems: 1
                type: array
              commonMetadata:
                description: For each ExternalArtifact.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              pathPattern:
                description: Such as @repo/apps/{app}. The artifacts are made for
                  each folder that matches, with {app} filled in.
                maxLength: 1024
                pattern: ^@([a-z0-9]([a-z0-9_-]*[a-z0-9])?)/(.*)$
                type: string
              sources:
                items:
                  properties:
                    alias:
                      description: What the other fields call it, after an @.
                      maxLength: 63
                      pattern: ^[a-z0-9]([a-z0-9_-]*[a-z0-9])?$
                      type: string
                    kind:
                      enum:
                      - Bucket
                      - GitRepository
                      - OCIRepository
                      - HelmChart
                      - ExternalArtifact
                      type: string
                    name:
                      maxLength: 253
                      pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                      type: string
                    namespace:
                      description: The default is the generator's own.
                      maxLength: 63
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - alias
                  - kind
                  - name
                  type: object
                maxItems: 1000
                minItems: 1
                type: array
            required:
            - artifacts
            - sources
            type: object
            x-kubernetes-validations:
            - message: without a pathPattern, the name of each artifact must be a
                name for an object
              rule: (has(self.pathPattern) && self.pathPattern != '') || self.artifacts.all(it,
                it.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'))
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that this condition
                        describes.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              inventory:
                items:
                  properties:
                    digest:
                      type: string
                    filename:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                  required:
                  - digest
                  - filename
                  - name
                  - namespace
                  type: object
                type: array
              lastHandledReconcileAt:
                description: The last value of reconcile.fluxcd.io/requestedAt that
                  was acted on.
                type: string
              observedSourcesDigest:
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
  labels:
    app.kubernetes.io/part-of: holdfast
  name: kustomizations.kustomize.toolkit.fluxcd.io
spec:
  group: kustomize.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-appliers
    kind: Kustomization
    listKind: KustomizationList
    plural: kustomizations
    shortNames:
    - ks
    singular: kustomization
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A custom resource that holdfast serves.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A path of a source, and how to keep a cluster equal to it.
            properties:
              buildMetadata:
                description: Annotations that say where each object came from, or
                  what changed it.
                items:
                  enum:
                  - originAnnotations
                  - transformerAnnotations
                  type: string
                type: array
              commonMetadata:
                description: Labels and annotations for the metadata of every object.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              components:
                description: Folders of kustomize Components, relative to the path.
                items:
                  type: string
                type: array
              decryption:
                description: How to decrypt the source's secrets.
                properties:
                  provider:
                    enum:
                    - sops
                    type: string
                  secretRef:
                    description: The Secret that holds age or OpenPGP private keys.
                    properties:
                      name:
                        type: string
                    required:
                    - name
                    type: object
                  serviceAccountName:
                    description: The account for a cloud's key service.
                    type: string
                required:
                - provider
                type: object
              deletionPolicy:
                description: What happens to the objects when this Kustomization is
                  deleted.
                enum:
                - MirrorPrune
                - Delete
                - WaitForTermination
                - Orphan
                type: string
              dependsOn:
                description: Kustomizations that must be ready first.
                items:
                  properties:
                    name:
                      type: string
                    namespace:
                      type: string
                    readyExpr:
                      description: A CEL expression over self and dep that replaces
                        the check of Ready.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              force:
                default: false
                description: Recreate an object whose change the server accepts only
                  as a create.
                type: boolean
              healthCheckExprs:
                description: CEL expressions that decide the health of a kind.
                items:
                  description: The expressions are tried in the order inProgress,
                    failed, current.
                  properties:
                    apiVersion:
                      type: string
                    current:
                      type: string
                    failed:
                      type: string
                    inProgress:
                      type: string
                    kind:
                      description: Without it, every kind of the group.
                      type: string
                  required:
                  - apiVersion
                  - current
                  type: object
                type: array
              healthChecks:
                description: Objects to wait for, where wait is off.
                items:
                  properties:
                    apiVersion:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                type: array
              ignore:
                description: Fields that others may change.
                items:
                  properties:
                    paths:
                      description: JSON pointers, such as /spec/replicas.
                      items:
                        type: string
                      type: array
                    target:
                      description: The objects that the rule is for. Without it, all.
                      properties:
                        annotationSelector:
                          type: string
                        group:
                          type: string
                        kind:
                          type: string
                        labelSelector:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        version:
                          type: string
                      type: object
                  required:
                  - paths
                  type: object
                type: array
              ignoreMissingComponents:
                description: Leave out a component whose folder does not exist, instead
                  of failing.
                type: boolean
              images:
                description: New names, tags or digests for container images.
                items:
                  properties:
                    digest:
                      type: string
                    name:
                      description: The image to change, without its tag.
                      type: string
                    newName:
                      type: string
                    newTag:
                      type: string
                  required:
                  - name
                  type: object
                type: array
              interval:
                description: How often to check what no watch reports.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              kubeConfig:
                description: Another cluster to apply to.
                properties:
                  configMapRef:
                    description: The ConfigMap that describes a cluster reached by
                      workload identity.
                    properties:
                      name:
                        type: string
                    required:
                    - name
                    type: object
                  secretRef:
                    description: The Secret that holds a kubeconfig.
                    properties:
                      key:
                        description: The default is value, or else value.yaml.
                        type: string
                      name:
                        type: string
                    required:
                    - name
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set either configMapRef or secretRef, and not both
                  rule: has(self.configMapRef) != has(self.secretRef)
              namePrefix:
                description: Put before the name of every object.
                maxLength: 200
                minLength: 1
                type: string
              nameSuffix:
                description: Put after the name of every object.
                maxLength: 200
                minLength: 1
                type: string
              patches:
                description: Strategic merge or JSON 6902 patches, run after the path's
                  own.
                items:
                  properties:
                    patch:
                      description: The patch, as YAML or JSON.
                      type: string
                    target:
                      description: The objects to patch. Without it, the patch names
                        its object.
                      properties:
                        annotationSelector:
                          type: string
                        group:
                          type: string
                        kind:
                          type: string
                        labelSelector:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        version:
                          type: string
                      type: object
                  required:
                  - patch
                  type: object
                type: array
              path:
                description: The folder to build. The default is the source's root.
                type: string
              postBuild:
                description: Variables to substitute after the build.
                properties:
                  substitute:
                    additionalProperties:
                      type: string
                    description: Variables, which win over those of substituteFrom.
                    type: object
                  substituteFrom:
                    description: ConfigMaps and Secrets whose keys are variables.
                      A later one wins.
                    items:
                      properties:
                        kind:
                          enum:
                          - Secret
                          - ConfigMap
                          type: string
                        name:
                          maxLength: 253
                          minLength: 1
                          type: string
                        optional:
                          default: false
                          description: Count a missing object as empty.
                          type: boolean
                      required:
                      - kind
                      - name
                      type: object
                    type: array
                  substituteStrategy:
                    description: Whether to substitute when no variable is given.
                    enum:
                    - WithVariables
                    - Always
                    type: string
                type: object
              prune:
                description: Delete the objects that leave the source.
                type: boolean
              retryInterval:
                description: How soon to try again after a failure. The default is
                  the interval.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              serviceAccountName:
                description: The account to act as.
                type: string
              sourceRef:
                description: Where the files come from.
                properties:
                  apiVersion:
                    type: string
                  kind:
                    enum:
                    - OCIRepository
                    - GitRepository
                    - Bucket
                    - ExternalArtifact
                    type: string
                  name:
                    type: string
                  namespace:
                    description: The default is the Kustomization's own.
                    type: string
                required:
                - kind
                - name
                type: object
              suspend:
                description: Neither apply nor prune.
                type: boolean
              targetNamespace:
                description: The namespace for every namespaced object, in place of
                  the one that it has.
                maxLength: 63
                minLength: 1
                type: string
              timeout:
                description: How long the apply and the health checks may take.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              wait:
                description: Wait until every applied object is healthy.
                type: boolean
            required:
            - interval
            - prune
            - sourceRef
            type: object
          status:
            default:
              observedGeneration: -1
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that this condition
                        describes.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              history:
                description: The latest distinct builds and outcomes, newest first.
                items:
                  properties:
                    digest:
                      description: The digest of the built objects.
                      type: string
                    firstReconciled:
                      format: date-time
                      type: string
                    lastReconciled:
                      format: date-time
                      type: string
                    lastReconciledDuration:
                      type: string
                    lastReconciledStatus:
                      type: string
                    metadata:
                      additionalProperties:
                        type: string
                      type: object
                    totalReconciliations:
                      format: int64
                      type: integer
                  required:
                  - digest
                  - firstReconciled
                  - lastReconciled
                  - lastReconciledDuration
                  - lastReconciledStatus
                  - totalReconciliations
                  type: object
                type: array
              inventory:
                description: The objects that this Kustomization manages.
                properties:
                  entries:
                    items:
                      properties:
                        id:
                          description: namespace_name_group_Kind
                          type: string
                        v:
                          description: The API version, without its group.
                          type: string
                      required:
                      - id
                      - v
                      type: object
                    type: array
                required:
                - entries
                type: object
              lastAppliedOriginRevision:
                description: Where that revision came from, if its source says so.
                type: string
              lastAppliedRevision:
                description: The last revision that was applied in full.
                type: string
              lastAttemptedRevision:
                description: The last revision that was tried.
                type: string
              lastHandledReconcileAt:
                description: The last value of reconcile.fluxcd.io/requestedAt that
                  was acted on.
                type: string
              observedGeneration:
                format: int64
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
  labels:
    app.kubernetes.io/part-of: holdfast
  name: helmreleases.helm.toolkit.fluxcd.io
spec:
  group: helm.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-appliers
    kind: HelmRelease
    listKind: HelmReleaseList
    plural: helmreleases
    shortNames:
    - hr
    singular: helmrelease
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v2
    schema:
      openAPIV3Schema:
        description: A custom resource that holdfast serves.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A chart with its values, and how to keep a Helm release equal
              to them.
            properties:
              chart:
                description: The HelmChart to make for this release.
                properties:
                  kind:
                    description: The kind of source to make. For an OCIRepository,
                      use chartRef.
                    enum:
                    - HelmChart
                    type: string
                  metadata:
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                  spec:
                    properties:
                      chart:
                        description: Its name in a repository, or else the path of
                          its folder or archive.
                        maxLength: 2048
                        minLength: 1
                        type: string
                      ignoreMissingValuesFiles:
                        type: boolean
                      interval:
                        description: How often to look for a new version. The default
                          is the HelmRelease's interval.
                        pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                        type: string
                      reconcileStrategy:
                        default: ChartVersion
                        description: 'What makes an upgrade: a new version of the
                          chart, or any new revision of the source.'
                        enum:
                        - ChartVersion
                        - Revision
                        type: string
                      sourceRef:
                        properties:
                          apiVersion:
                            type: string
                          kind:
                            enum:
                            - HelmRepository
                            - GitRepository
                            - Bucket
                            type: string
                          name:
                            maxLength: 253
                            minLength: 1
                            type: string
                          namespace:
                            description: The default is the HelmRelease's own.
                            maxLength: 63
                            minLength: 1
                            type: string
                        required:
                        - kind
                        - name
                        type: object
                      valuesFiles:
                        description: They are merged in order, and replace the chart's
                          values.yaml.
                        items:
                          type: string
                        type: array
                      verify:
                        properties:
                          provider:
                            default: cosign
                            enum:
                            - cosign
                            - notation
                            type: string
                          secretRef:
                            description: The Secret with the trusted keys. Without
                              it, signatures are keyless.
                            properties:
                              name:
                                type: string
                            required:
                            - name
                            type: object
                        required:
                        - provider
                        type: object
                      version:
                        default: '*'
                        description: A version or a range. It counts only for a repository.
                        type: string
                    required:
                    - chart
                    - sourceRef
                    type: object
                required:
                - spec
                type: object
              chartRef:
                description: A source that is the chart.
                properties:
                  apiVersion:
                    type: string
                  kind:
                    enum:
                    - OCIRepository
                    - HelmChart
                    - ExternalArtifact
                    type: string
                  name:
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: The default is the HelmRelease's own.
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
              commonMetadata:
                description: Labels and annotations for the metadata of every object.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              dependsOn:
                description: HelmReleases that must be ready first.
                items:
                  properties:
                    name:
                      type: string
                    namespace:
                      type: string
                    readyExpr:
                      description: A CEL expression over self and dep that replaces
                        the check of Ready.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              driftDetection:
                properties:
                  ignore:
                    description: Fields that others may change between upgrades.
                    items:
                      properties:
                        paths:
                          description: JSON pointers, such as /spec/replicas.
                          items:
                            type: string
                          type: array
                        target:
                          description: The objects that the rule is for. Without it,
                            all.
                          properties:
                            annotationSelector:
                              type: string
                            group:
                              type: string
                            kind:
                              type: string
                            labelSelector:
                              type: string
                            name:
                              type: string
                            namespace:
                              type: string
                            version:
                              type: string
                          type: object
                      required:
                      - paths
                      type: object
                    type: array
                  mode:
                    description: Without it, drift is reported and not corrected,
                      unless a SyncPolicy says otherwise.
                    enum:
                    - enabled
                    - warn
                    - disabled
                    type: string
                type: object
              healthCheckExprs:
                description: CEL expressions that decide the health of a kind.
                items:
                  description: The expressions are tried in the order inProgress,
                    failed, current.
                  properties:
                    apiVersion:
                      type: string
                    current:
                      type: string
                    failed:
                      type: string
                    inProgress:
                      type: string
                    kind:
                      description: Without it, every kind of the group.
                      type: string
                  required:
                  - apiVersion
                  - current
                  type: object
                type: array
              install:
                description: What an install and an upgrade have in common.
                properties:
                  crds:
                    description: What to do with the chart's crds folder. The default
                      is Create.
                    enum:
                    - Skip
                    - Create
                    - CreateReplace
                    type: string
                  createNamespace:
                    description: Create the target namespace. It is never deleted.
                    type: boolean
                  disableHooks:
                    type: boolean
                  disableOpenAPIValidation:
                    description: 'It has no effect: the API server validates.'
                    type: boolean
                  disableSchemaValidation:
                    description: Do not check the values against values.schema.json.
                    type: boolean
                  disableTakeOwnership:
                    description: Fail on an object that exists and has no owner.
                    type: boolean
                  disableWait:
                    description: Do not wait until the objects are healthy.
                    type: boolean
                  disableWaitForJobs:
                    type: boolean
                  remediation:
                    properties:
                      ignoreTestFailures:
                        description: The default is spec.test.ignoreFailures.
                        type: boolean
                      remediateLastFailure:
                        description: Remediate even when no retry is left.
                        type: boolean
                      retries:
                        description: How often to try again after a failure. Below
                          zero means for ever.
                        type: integer
                    type: object
                  replace:
                    description: 'It has no effect: the name of an uninstalled release
                      is always free.'
                    type: boolean
                  serverSideApply:
                    description: 'It has no effect: every apply is on the server''s
                      side.'
                    type: boolean
                  skipCRDs:
                    description: 'The same as crds: Skip.'
                    type: boolean
                  strategy:
                    properties:
                      name:
                        enum:
                        - RemediateOnFailure
                        - RetryOnFailure
                        type: string
                      retryInterval:
                        description: The default is 5m.
                        pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                        type: string
                    required:
                    - name
                    type: object
                    x-kubernetes-validations:
                    - message: retryInterval is only for RetryOnFailure
                      rule: '!has(self.retryInterval) || self.name == ''RetryOnFailure'''
                  timeout:
                    description: The default is spec.timeout.
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                type: object
              interval:
                description: How often to check what no watch reports.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              kubeConfig:
                description: Another cluster to install in.
                properties:
                  configMapRef:
                    description: The ConfigMap that describes a cluster reached by
                      workload identity.
                    properties:
                      name:
                        type: string
                    required:
                    - name
                    type: object
                  secretRef:
                    description: The Secret that holds a kubeconfig.
                    properties:
                      key:
                        description: The default is value, or else value.yaml.
                        type: string
                      name:
                        type: string
                    required:
                    - name
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set either configMapRef or secretRef, and not both
                  rule: has(self.configMapRef) != has(self.secretRef)
              maxHistory:
                description: How many records to keep. The default is 5, and 0 keeps
                  all.
                type: integer
              persistentClient:
                description: It has no effect.
                type: boolean
              postRenderStrategy:
                description: Whether hooks pass through the post-renderers. The default
                  is combined.
                enum:
                - nohooks
                - combined
                - separate
                type: string
              postRenderers:
                description: Changes to what the chart renders, in order.
                items:
                  properties:
                    kustomize:
                      properties:
                        images:
                          description: New names, tags or digests for container images.
                          items:
                            properties:
                              digest:
                                type: string
                              name:
                                description: The image to change, without its tag.
                                type: string
                              newName:
                                type: string
                              newTag:
                                type: string
                            required:
                            - name
                            type: object
                          type: array
                        patches:
                          description: Strategic merge or JSON 6902 patches.
                          items:
                            properties:
                              patch:
                                description: The patch, as YAML or JSON.
                                type: string
                              target:
                                description: The objects to patch. Without it, the
                                  patch names its object.
                                properties:
                                  annotationSelector:
                                    type: string
                                  group:
                                    type: string
                                  kind:
                                    type: string
                                  labelSelector:
                                    type: string
                                  name:
                                    type: string
                                  namespace:
                                    type: string
                                  version:
                                    type: string
                                type: object
                            required:
                            - patch
                            type: object
                          type: array
                      type: object
                  type: object
                type: array
              releaseName:
                description: The default is TARGETNAMESPACE-NAME, or else NAME.
                maxLength: 53
                minLength: 1
                type: string
              rollback:
                description: What an install, an upgrade and a rollback have in common.
                properties:
                  cleanupOnFail:
                    description: Prune what a failed rollback has brought back.
                    type: boolean
                  disableHooks:
                    type: boolean
                  disableWait:
                    description: Do not wait until the objects are healthy.
                    type: boolean
                  disableWaitForJobs:
                    type: boolean
                  force:
                    description: It has no effect, as with any apply on the server's
                      side.
                    type: boolean
                  recreate:
                    description: It has no effect, as in Flux.
                    type: boolean
                  serverSideApply:
                    description: 'It has no effect: every apply is on the server''s
                      side.'
                    enum:
                    - enabled
                    - disabled
                    - auto
                    type: string
                  timeout:
                    description: The default is spec.timeout.
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                type: object
              serviceAccountName:
                description: The account to act as.
                maxLength: 253
                minLength: 1
                type: string
              storageNamespace:
                description: Where Helm's records go. The default is the HelmRelease's
                  own namespace.
                maxLength: 63
                minLength: 1
                type: string
              suspend:
                description: Change nothing, and do not uninstall.
                type: boolean
              targetNamespace:
                description: Where the objects go. The default is the HelmRelease's
                  own namespace.
                maxLength: 63
                minLength: 1
                type: string
              test:
                properties:
                  enable:
                    description: Run the test hooks once for each revision.
                    type: boolean
                  filters:
                    items:
                      properties:
                        exclude:
                          type: boolean
                        name:
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  ignoreFailures:
                    description: A failed test does not fail the release.
                    type: boolean
                  timeout:
                    description: The default is spec.timeout.
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                type: object
              timeout:
                description: How long a hook or the wait for health may take. The
                  default is 5m.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              uninstall:
                properties:
                  deletionPropagation:
                    default: background
                    description: What becomes of the objects that a deleted one owns.
                    enum:
                    - background
                    - foreground
                    - orphan
                    type: string
                  disableHooks:
                    type: boolean
                  disableWait:
                    description: Do not wait until the objects have gone.
                    type: boolean
                  keepHistory:
                    description: Leave Helm's records.
                    type: boolean
                  timeout:
                    description: The default is spec.timeout.
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                type: object
              upgrade:
                description: What an install and an upgrade have in common.
                properties:
                  chartNameChangeStrategy:
                    description: 'Reinstall is refused: a chart of another name is
                      an upgrade in place.'
                    enum:
                    - InPlaceUpdate
                    - Reinstall
                    type: string
                  cleanupOnFail:
                    description: Prune what a failed upgrade has added.
                    type: boolean
                  crds:
                    description: What to do with the chart's crds folder. The default
                      is Create.
                    enum:
                    - Skip
                    - Create
                    - CreateReplace
                    type: string
                  disableHooks:
                    type: boolean
                  disableOpenAPIValidation:
                    description: 'It has no effect: the API server validates.'
                    type: boolean
                  disableSchemaValidation:
                    description: Do not check the values against values.schema.json.
                    type: boolean
                  disableTakeOwnership:
                    description: Fail on an object that exists and has no owner.
                    type: boolean
                  disableWait:
                    description: Do not wait until the objects are healthy.
                    type: boolean
                  disableWaitForJobs:
                    type: boolean
                  force:
                    description: It has no effect, as with any apply on the server's
                      side.
                    type: boolean
                  preserveValues:
                    description: Lay the values over those of the last release.
                    type: boolean
                  remediation:
                    properties:
                      ignoreTestFailures:
                        description: The default is spec.test.ignoreFailures.
                        type: boolean
                      remediateLastFailure:
                        description: Remediate even when no retry is left.
                        type: boolean
                      retries:
                        description: How often to try again after a failure. Below
                          zero means for ever.
                        type: integer
                      strategy:
                        description: The default is rollback.
                        enum:
                        - rollback
                        - uninstall
                        type: string
                    type: object
                  serverSideApply:
                    description: 'It has no effect: every apply is on the server''s
                      side.'
                    enum:
                    - enabled
                    - disabled
                    - auto
                    type: string
                  strategy:
                    properties:
                      name:
                        enum:
                        - RemediateOnFailure
                        - RetryOnFailure
                        type: string
                      retryInterval:
                        description: The default is 5m.
                        pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                        type: string
                    required:
                    - name
                    type: object
                    x-kubernetes-validations:
                    - message: retryInterval is only for RetryOnFailure
                      rule: '!has(self.retryInterval) || self.name == ''RetryOnFailure'''
                  timeout:
                    description: The default is spec.timeout.
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                type: object
              values:
                description: Values, which are laid over those of valuesFrom.
                x-kubernetes-preserve-unknown-fields: true
              valuesFrom:
                description: ConfigMaps and Secrets with values. A later one wins.
                items:
                  properties:
                    kind:
                      enum:
                      - Secret
                      - ConfigMap
                      type: string
                    literal:
                      description: Take the value for targetPath as text, commas and
                        all.
                      type: boolean
                    name:
                      maxLength: 253
                      minLength: 1
                      type: string
                    optional:
                      description: Pass over a missing object or key.
                      type: boolean
                    targetPath:
                      description: Where the key's value goes, as in helm --set. Without
                        it, the value is a file of values.
                      maxLength: 250
                      pattern: ^([a-zA-Z0-9_\-.\\\/]|\[[0-9]{1,5}\])+$
                      type: string
                    valuesKey:
                      description: The default is values.yaml.
                      maxLength: 253
                      pattern: ^[\-._a-zA-Z0-9]+$
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                type: array
              waitStrategy:
                description: With legacy, only workloads, Services, claims and CRDs
                  are waited for.
                properties:
                  name:
                    enum:
                    - poller
                    - legacy
                    type: string
                required:
                - name
                type: object
            required:
            - interval
            type: object
            x-kubernetes-validations:
            - message: set either chart or chartRef, and not both
              rule: has(self.chart) != has(self.chartRef)
          status:
            default:
              observedGeneration: -1
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that this condition
                        describes.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              failures:
                description: The sum of installFailures and upgradeFailures.
                format: int64
                type: integer
              helmChart:
                description: The HelmChart that was made for it, as namespace/name.
                type: string
              history:
                description: The latest revisions, newest first.
                items:
                  description: One revision of the release.
                  properties:
                    action:
                      type: string
                    apiVersion:
                      description: Only helm-controller sets it, and then checks the
                        digest in its own way.
                      type: string
                    appVersion:
                      type: string
                    chartName:
                      type: string
                    chartVersion:
                      type: string
                    configDigest:
                      description: The digest of the values.
                      type: string
                    deleted:
                      format: date-time
                      type: string
                    digest:
                      description: The digest of the manifest and the hooks.
                      type: string
                    firstDeployed:
                      format: date-time
                      type: string
                    lastDeployed:
                      format: date-time
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    ociDigest:
                      type: string
                    status:
                      type: string
                    testHooks:
                      additionalProperties:
                        properties:
                          lastCompleted:
                            format: date-time
                            type: string
                          lastStarted:
                            format: date-time
                            type: string
                          phase:
                            type: string
                        type: object
                      description: It is there once the revision has been tested.
                      type: object
                    version:
                      type: integer
                  required:
                  - chartName
                  - chartVersion
                  - configDigest
                  - digest
                  - firstDeployed
                  - lastDeployed
                  - name
                  - namespace
                  - status
                  - version
                  type: object
                type: array
              installFailures:
                format: int64
                type: integer
              inventory:
                description: The objects that this HelmRelease manages.
                properties:
                  entries:
                    items:
                      properties:
                        id:
                          description: namespace_name_group_Kind
                          type: string
                        v:
                          description: The API version, without its group.
                          type: string
                      required:
                      - id
                      - v
                      type: object
                    type: array
                required:
                - entries
                type: object
              lastAttemptedConfigDigest:
                description: The digest of the values that were last tried.
                type: string
              lastAttemptedGeneration:
                format: int64
                type: integer
              lastAttemptedReleaseAction:
                enum:
                - install
                - upgrade
                type: string
              lastAttemptedReleaseActionDuration:
                type: string
              lastAttemptedRevision:
                description: The version of the chart that was last tried.
                type: string
              lastAttemptedRevisionDigest:
                description: The digest of that chart in its registry.
                type: string
              lastAttemptedValuesChecksum:
                description: Only an old helm-controller sets it.
                type: string
              lastHandledForceAt:
                type: string
              lastHandledReconcileAt:
                description: The last value of reconcile.fluxcd.io/requestedAt that
                  was acted on.
                type: string
              lastHandledResetAt:
                type: string
              lastReleaseRevision:
                description: Only an old helm-controller sets it.
                type: integer
              observedCommonMetadataDigest:
                description: The same for commonMetadata.
                type: string
              observedGeneration:
                format: int64
                type: integer
              observedPostRenderersDigest:
                description: The digest of the post-renderers of the deployed revision.
                type: string
              storageNamespace:
                description: Where Helm's records are.
                maxLength: 63
                minLength: 1
                type: string
              upgradeFailures:
                format: int64
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
  labels:
    app.kubernetes.io/part-of: holdfast
  name: kustomizationsets.holdfast.dev
spec:
  group: holdfast.dev
  names:
    kind: KustomizationSet
    listKind: KustomizationSetList
    plural: kustomizationsets
    shortNames:
    - ksset
    singular: kustomizationset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A custom resource that holdfast serves.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: One Kustomization for each target.
            properties:
              deletionPolicy:
                description: What happens to a target's objects when it stops matching.
                  The default is Orphan.
                enum:
                - Orphan
                - Delete
                type: string
              stages:
                description: The order in which targets get a revision, or a change
                  to the template. The default is all at once.
                items:
                  properties:
                    approval:
                      description: A revision enters it only after holdfast approve.
                      type: boolean
                    maxParallel:
                      description: How many targets change at once. The default is
                        all.
                      format: int64
                      type: integer
                    maxUnavailable:
                      description: How many may fail before the rollout halts. The
                        default is 0.
                      format: int64
                      type: integer
                    name:
                      type: string
                    soak:
                      description: For how long its targets must be healthy on a revision
                        before that goes on. The default is 0s.
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                      type: string
                  required:
                  - name
                  type: object
                type: array
              targets:
                description: A cluster that several targets match belongs to the first.
                items:
                  properties:
                    clusterSelector:
                      description: Clusters by their labels. Without it, the target
                        is this cluster.
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                description: In, NotIn, Exists or DoesNotExist.
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                    name:
                      description: Required where there is no clusterSelector.
                      type: string
                    stage:
                      description: Required where there are stages.
                      type: string
                    variables:
                      additionalProperties:
                        type: string
                      type: object
                    variablesFromLabels:
                      additionalProperties:
                        type: string
                      description: For each variable, the cluster's label that gives
                        its value. It wins over variables.
                      type: object
                  type: object
                type: array
              template:
                description: The Kustomization to make. Its strings may use the target's
                  variables.
                properties:
                  metadata:
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                  spec:
                    description: The spec of a Kustomization.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - spec
                type: object
            required:
            - targets
            - template
            type: object
          status:
            default:
              observedGeneration: -1
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that this condition
                        describes.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              notReady:
                description: The others.
                items:
                  properties:
                    message:
                      type: string
                    name:
                      description: The name of the cluster, or of the target.
                      type: string
                    reason:
                      type: string
                  required:
                  - message
                  - name
                  - reason
                  type: object
                type: array
              observedGeneration:
                format: int64
                type: integer
              readyTargets:
                description: How many of them are ready.
                format: int64
                type: integer
              rollouts:
                description: Those that a stage refers to.
                items:
                  description: What goes through the stages as one.
                  properties:
                    name:
                      description: A digest of the rest.
                      type: string
                    revisions:
                      additionalProperties:
                        type: string
                      description: The revision of each source.
                      type: object
                    template:
                      description: The name of an entry of status.templates.
                      type: string
                  type: object
                type: array
              stages:
                description: How far each stage has come.
                items:
                  properties:
                    approval:
                      description: The digest that approves it.
                      type: string
                    approvedBy:
                      type: string
                    changedAt:
                      description: When one of those counts last changed.
                      format: date-time
                      type: string
                    enteredAt:
                      format: date-time
                      type: string
                    failed:
                      description: How many have failed on it.
                      format: int64
                      type: integer
                    healthy:
                      description: How many targets are healthy on the rollout.
                      format: int64
                      type: integer
                    healthySince:
                      description: When the soak began.
                      format: date-time
                      type: string
                    message:
                      description: What it waits for.
                      type: string
                    name:
                      type: string
                    next:
                      description: The rollout that waits to enter this one.
                      type: string
                    passed:
                      description: The newest rollout that may enter the next stage.
                      type: string
                    phase:
                      enum:
                      - Pending
                      - Progressing
                      - Soaking
                      - Passed
                      - Halted
                      - Stopped
                      - Skipped
                      type: string
                    replacingSince:
                      description: Since when newer rollouts have taken the place
                        of unfinished ones.
                      format: date-time
                      type: string
                    rollout:
                      description: The entry of status.rollouts that its targets get.
                      type: string
                    targets:
                      format: int64
                      type: integer
                    withdrawn:
                      description: The rollout has since failed in an earlier stage.
                      type: boolean
                  type: object
                type: array
              targets:
                description: How many targets there are, counting each matched cluster.
                format: int64
                type: integer
              templates:
                description: Those that a rollout refers to.
                items:
                  properties:
                    name:
                      description: Its digest.
                      type: string
                    template:
                      description: The Kustomization to make. Its strings may use
                        the target's variables.
                      properties:
                        metadata:
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              type: object
                            labels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                        spec:
                          description: The spec of a Kustomization.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - spec
                      type: object
                  required:
                  - name
                  - template
                  type: object
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
  labels:
    app.kubernetes.io/part-of: holdfast
  name: syncpolicies.holdfast.dev
spec:
  group: holdfast.dev
  names:
    kind: SyncPolicy
    listKind: SyncPolicyList
    plural: syncpolicies
    singular: syncpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A custom resource that holdfast serves.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: When and how the selected Kustomizations and HelmReleases
              sync. Where several policies select one, the oldest wins.
            properties:
              approval:
                description: Which changes wait for holdfast approve. The default
                  is Never.
                enum:
                - Never
                - Deletions
                - Always
                type: string
              drift:
                description: What to do about changes that did not come from Git.
                  The default is Correct, and Report for a HelmRelease.
                enum:
                - Correct
                - Report
                - Ignore
                type: string
              prune:
                description: When deletions need approval.
                properties:
                  allowEmpty:
                    description: Let an empty build delete all objects.
                    type: boolean
                  maxDeletions:
                    description: Hold the deletions of a revision that has more than
                      this many.
                    format: int64
                    type: integer
                type: object
              resync:
                description: Apply every object again from time to time, changed or
                  not.
                type: boolean
              resyncPolicy:
                description: How often to resync.
                properties:
                  backoffDelay:
                    description: The pause after maxRetries resyncs. The default is
                      resyncDelay.
                    type: string
                  maxRetries:
                    description: How many resyncs come before each backoffDelay. The
                      default, -1, is without end.
                    format: int64
                    type: integer
                  resyncDelay:
                    description: The time between two resyncs. The default is 5m.
                    type: string
                type: object
              rollback:
                description: Pin a revision that turns out unhealthy back to the one
                  before. It implies wait.
                properties:
                  afterHooks:
                    description: Roll back even where a hook has run.
                    type: boolean
                  within:
                    description: For how long after its apply a healthy revision is
                      still rolled back. The default is 10m.
                    type: string
                type: object
              selector:
                description: Kustomizations and HelmReleases of this namespace, by
                  their labels. The default is all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              windows:
                description: When a new revision may be applied. The default is at
                  any time.
                items:
                  properties:
                    duration:
                      description: How long it lasts.
                      type: string
                    kind:
                      description: Deny wins over Allow. Where there is an Allow,
                        other times are closed.
                      enum:
                      - Allow
                      - Deny
                      type: string
                    schedule:
                      description: When it begins, in five-field cron.
                      type: string
                    timeZone:
                      description: A name such as Europe/Berlin. The default is UTC.
                      type: string
                  required:
                  - duration
                  - kind
                  - schedule
                  type: object
                type: array
            type: object
          status:
            default:
              observedGeneration: -1
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that this condition
                        describes.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                format: int64
                type: integer
              overridden:
                description: Those among them for which an older policy wins.
                items:
                  properties:
                    by:
                      description: The policy that wins.
                      type: string
                    name:
                      description: The Kustomization.
                      type: string
                  required:
                  - by
                  - name
                  type: object
                type: array
              selected:
                description: The Kustomizations that this policy selects.
                items:
                  type: string
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
  labels:
    app.kubernetes.io/part-of: holdfast
  name: plans.upgrade.cattle.io
spec:
  group: upgrade.cattle.io
  names:
    kind: Plan
    listKind: PlanList
    plural: plans
    singular: plan
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.upgrade.image
      name: Image
      type: string
    - jsonPath: .spec.channel
      name: Channel
      type: string
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=='Complete')].status
      name: Complete
      type: string
    - jsonPath: .status.conditions[?(@.type=='Complete')].message
      name: Message
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A custom resource that holdfast serves.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A privileged Job to run on each selected node, once for each
              version.
            properties:
              channel:
                description: A URL that answers 302 with a Location whose last segment
                  is the version.
                type: string
              concurrency:
                description: How many nodes may be out of service at once. Zero starts
                  none.
                format: int64
                type: integer
              cordon:
                description: Cordon the node for the time of its upgrade.
                type: boolean
              drain:
                description: Cordon the node and evict its Pods.
                properties:
                  deleteEmptydirData:
                    description: The default is true.
                    type: boolean
                  deleteLocalData:
                    description: An older name of deleteEmptydirData.
                    type: boolean
                  disableEviction:
                    description: Delete Pods without regard to PodDisruptionBudgets.
                    type: boolean
                  force:
                    type: boolean
                  gracePeriod:
                    format: int32
                    type: integer
                  ignoreDaemonSets:
                    description: The default is true.
                    type: boolean
                  podSelector:
                    description: Selects by labels. An empty selector selects everything.
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              description: In, NotIn, Exists or DoesNotExist.
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                  skipWaitForDeleteTimeout:
                    format: int64
                    type: integer
                  timeout:
                    description: A duration such as 5m, or a number of nanoseconds.
                    x-kubernetes-int-or-string: true
                type: object
              exclusive:
                description: Never share a node with another exclusive Plan.
                type: boolean
              imagePullSecrets:
                description: The Secrets for pulling the Job's images.
                items:
                  properties:
                    name:
                      type: string
                  required:
                  - name
                  type: object
                type: array
              jobActiveDeadlineSecs:
                description: How many seconds one Job may take. The default is 900,
                  and 0 means no limit.
                format: int64
                type: integer
              nodeSelector:
                description: The nodes to upgrade. Without it there are none.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              postCompleteDelay:
                description: How long after a Job has ended its node still counts
                  as being upgraded.
                type: string
              postCompleteLabels:
                additionalProperties:
                  type: string
                description: Labels for a finished node. A value may hold $(LATEST_VERSION)
                  and $(LATEST_HASH).
                type: object
              prepare:
                description: Runs first, before the node is cordoned.
                properties:
                  args:
                    items:
                      type: string
                    type: array
                  command:
                    items:
                      type: string
                    type: array
                  envFrom:
                    items:
                      properties:
                        configMapRef:
                          properties:
                            name:
                              type: string
                            optional:
                              type: boolean
                          required:
                          - name
                          type: object
                        prefix:
                          type: string
                        secretRef:
                          properties:
                            name:
                              type: string
                            optional:
                              type: boolean
                          required:
                          - name
                          type: object
                      type: object
                    type: array
                  envs:
                    items:
                      properties:
                        name:
                          type: string
                        value:
                          type: string
                        valueFrom:
                          properties:
                            configMapKeyRef:
                              properties:
                                key:
                                  type: string
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              required:
                              - key
                              - name
                              type: object
                            fieldRef:
                              properties:
                                apiVersion:
                                  type: string
                                fieldPath:
                                  type: string
                              required:
                              - fieldPath
                              type: object
                            fileKeyRef:
                              properties:
                                key:
                                  type: string
                                optional:
                                  default: false
                                  type: boolean
                                path:
                                  type: string
                                volumeName:
                                  type: string
                              required:
                              - key
                              - path
                              - volumeName
                              type: object
                            resourceFieldRef:
                              properties:
                                containerName:
                                  type: string
                                divisor:
                                  x-kubernetes-int-or-string: true
                                resource:
                                  type: string
                              required:
                              - resource
                              type: object
                            secretKeyRef:
                              properties:
                                key:
                                  type: string
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              required:
                              - key
                              - name
                              type: object
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                  image:
                    description: An image without a tag gets the version as its tag.
                    type: string
                  securityContext:
                    properties:
                      allowPrivilegeEscalation:
                        type: boolean
                      appArmorProfile:
                        properties:
                          localhostProfile:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        type: object
                      capabilities:
                        properties:
                          add:
                            items:
                              type: string
                            type: array
                          drop:
                            items:
                              type: string
                            type: array
                        type: object
                      privileged:
                        type: boolean
                      procMount:
                        type: string
                      readOnlyRootFilesystem:
                        type: boolean
                      runAsGroup:
                        format: int64
                        type: integer
                      runAsNonRoot:
                        type: boolean
                      runAsUser:
                        format: int64
                        type: integer
                      seLinuxOptions:
                        properties:
                          level:
                            type: string
                          role:
                            type: string
                          type:
                            type: string
                          user:
                            type: string
                        type: object
                      seccompProfile:
                        properties:
                          localhostProfile:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        type: object
                      windowsOptions:
                        properties:
                          gmsaCredentialSpec:
                            type: string
                          gmsaCredentialSpecName:
                            type: string
                          hostProcess:
                            type: boolean
                          runAsUserName:
                            type: string
                        type: object
                    type: object
                  volumes:
                    description: Paths of the host to mount.
                    items:
                      properties:
                        destination:
                          description: The path in the container.
                          type: string
                        name:
                          type: string
                        source:
                          description: The path on the host.
                          type: string
                      required:
                      - destination
                      - name
                      - source
                      type: object
                    type: array
                required:
                - image
                type: object
              priorityClassName:
                description: The PriorityClass of the Job.
                type: string
              secrets:
                description: Secrets to mount. A change to one upgrades every node
                  again.
                items:
                  properties:
                    defaultMode:
                      description: The mode of its files.
                      format: int32
                      type: integer
                    ignoreUpdates:
                      description: The Secret may change, or be missing, to no effect.
                      type: boolean
                    name:
                      type: string
                    path:
                      description: Where to mount it. A relative path begins at /run/system-upgrade/secrets.
                      type: string
                  required:
                  - name
                  - path
                  type: object
                type: array
              serviceAccountName:
                description: The ServiceAccount of the Job.
                type: string
              tolerations:
                description: The taints that the Job tolerates besides a cordon.
                items:
                  properties:
                    effect:
                      type: string
                    key:
                      type: string
                    operator:
                      type: string
                    tolerationSeconds:
                      format: int64
                      type: integer
                    value:
                      type: string
                  type: object
                type: array
              upgrade:
                description: Does the upgrade, with the host's root at /host.
                properties:
                  args:
                    items:
                      type: string
                    type: array
                  command:
                    items:
                      type: string
                    type: array
                  envFrom:
                    items:
                      properties:
                        configMapRef:
                          properties:
                            name:
                              type: string
                            optional:
                              type: boolean
                          required:
                          - name
                          type: object
                        prefix:
                          type: string
                        secretRef:
                          properties:
                            name:
                              type: string
                            optional:
                              type: boolean
                          required:
                          - name
                          type: object
                      type: object
                    type: array
                  envs:
                    items:
                      properties:
                        name:
                          type: string
                        value:
                          type: string
                        valueFrom:
                          properties:
                            configMapKeyRef:
                              properties:
                                key:
                                  type: string
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              required:
                              - key
                              - name
                              type: object
                            fieldRef:
                              properties:
                                apiVersion:
                                  type: string
                                fieldPath:
                                  type: string
                              required:
                              - fieldPath
                              type: object
                            fileKeyRef:
                              properties:
                                key:
                                  type: string
                                optional:
                                  default: false
                                  type: boolean
                                path:
                                  type: string
                                volumeName:
                                  type: string
                              required:
                              - key
                              - path
                              - volumeName
                              type: object
                            resourceFieldRef:
                              properties:
                                containerName:
                                  type: string
                                divisor:
                                  x-kubernetes-int-or-string: true
                                resource:
                                  type: string
                              required:
                              - resource
                              type: object
                            secretKeyRef:
                              properties:
                                key:
                                  type: string
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              required:
                              - key
                              - name
                              type: object
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                  image:
                    description: An image without a tag gets the version as its tag.
                    type: string
                  securityContext:
                    properties:
                      allowPrivilegeEscalation:
                        type: boolean
                      appArmorProfile:
                        properties:
                          localhostProfile:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        type: object
                      capabilities:
                        properties:
                          add:
                            items:
                              type: string
                            type: array
                          drop:
                            items:
                              type: string
                            type: array
                        type: object
                      privileged:
                        type: boolean
                      procMount:
                        type: string
                      readOnlyRootFilesystem:
                        type: boolean
                      runAsGroup:
                        format: int64
                        type: integer
                      runAsNonRoot:
                        type: boolean
                      runAsUser:
                        format: int64
                        type: integer
                      seLinuxOptions:
                        properties:
                          level:
                            type: string
                          role:
                            type: string
                          type:
                            type: string
                          user:
                            type: string
                        type: object
                      seccompProfile:
                        properties:
                          localhostProfile:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        type: object
                      windowsOptions:
                        properties:
                          gmsaCredentialSpec:
                            type: string
                          gmsaCredentialSpecName:
                            type: string
                          hostProcess:
                            type: boolean
                          runAsUserName:
                            type: string
                        type: object
                    type: object
                  volumes:
                    description: Paths of the host to mount.
                    items:
                      properties:
                        destination:
                          description: The path in the container.
                          type: string
                        name:
                          type: string
                        source:
                          description: The path on the host.
                          type: string
                      required:
                      - destination
                      - name
                      - source
                      type: object
                    type: array
                required:
                - image
                type: object
              version:
                description: The version to bring the nodes to. It wins over channel.
                type: string
              window:
                description: When nodes may be started.
                properties:
                  days:
                    items:
                      enum:
                      - "0"
                      - su
                      - sun
                      - sunday
                      - "1"
                      - mo
                      - mon
                      - monday
                      - "2"
                      - tu
                      - tue
                      - tuesday
                      - "3"
                      - we
                      - wed
                      - wednesday
                      - "4"
                      - th
                      - thu
                      - thursday
                      - "5"
                      - fr
                      - fri
                      - friday
                      - "6"
                      - sa
                      - sat
                      - saturday
                      type: string
                    minItems: 1
                    type: array
                  endTime:
                    description: It may be before startTime, for a window that spans
                      midnight.
                    type: string
                  startTime:
                    description: A time such as 22:00 or 10pm.
                    type: string
                  timeZone:
                    description: A name such as Europe/Berlin. The default is UTC.
                    type: string
                type: object
            required:
            - upgrade
            type: object
          status:
            description: How far the rollout has come.
            properties:
              applying:
                description: The nodes that are being upgraded.
                items:
                  type: string
                type: array
              conditions:
                description: Validated, LatestResolved and Complete.
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    lastUpdateTime:
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              latestHash:
                description: The value of the Plan's label on a finished node.
                type: string
              latestVersion:
                description: The version that is being rolled out, with a - for each
                  +.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
  labels:
    app.kubernetes.io/part-of: holdfast
  name: alerts.notification.toolkit.fluxcd.io
spec:
  group: notification.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-notifications
    kind: Alert
    listKind: AlertList
    plural: alerts
    singular: alert
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta3
    schema:
      openAPIV3Schema:
        description: A custom resource that holdfast serves.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which events go to a Provider.
            properties:
              eventMetadata:
                additionalProperties:
                  type: string
                description: Added to the metadata of each event.
                type: object
              eventSeverity:
                default: info
                description: With info, errors are sent too.
                enum:
                - info
                - error
                type: string
              eventSources:
                items:
                  description: One object, or all of a kind in a namespace.
                  properties:
                    apiVersion:
                      type: string
                    kind:
                      enum:
                      - Bucket
                      - GitRepository
                      - Kustomization
                      - HelmRelease
                      - HelmChart
                      - HelmRepository
                      - ImageRepository
                      - ImagePolicy
                      - ImageUpdateAutomation
                      - OCIRepository
                      - ArtifactGenerator
                      - ExternalArtifact
                      - KustomizationSet
                      - Plan
                      type: string
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: The labels that it must have.
                      type: object
                    name:
                      description: A name, or * for all.
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespace:
                      description: The default is this object's own.
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                type: array
              exclusionList:
                description: Regular expressions, of which the message must match
                  none.
                items:
                  type: string
                type: array
              inclusionList:
                description: Regular expressions, of which the message must match
                  one.
                items:
                  type: string
                type: array
              providerRef:
                description: Names an object in the same namespace.
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
              summary:
                description: The same as eventMetadata.summary.
                maxLength: 255
                type: string
              suspend:
                description: Drop all events.
                type: boolean
            required:
            - eventSources
            - providerRef
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
  labels:
    app.kubernetes.io/part-of: holdfast
  name: providers.notification.toolkit.fluxcd.io
spec:
  group: notification.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-notifications
    kind: Provider
    listKind: ProviderList
    plural: providers
    singular: provider
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta3
    schema:
      openAPIV3Schema:
        description: A custom resource that holdfast serves.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Where notifications are sent, and in which format.
            properties:
              address:
                description: The URL of a webhook, a server or a repository. The Secret's
                  address comes first.
                maxLength: 2048
                type: string
              certSecretRef:
                description: The Secret that holds an authority to trust, or a client
                  certificate.
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
              channel:
                description: A channel, a chat, a room or a routing key.
                maxLength: 2048
                type: string
              commitStatusExpr:
                description: A CEL expression over event, alert and provider, which
                  names a commit status.
                type: string
              interval:
                description: It has no effect, as in Flux.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              proxy:
                description: A proxy's address.
                maxLength: 2048
                pattern: ^(http|https)://.*$
                type: string
              proxySecretRef:
                description: The Secret that holds a proxy's address and credentials.
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
              secretRef:
                description: The Secret that holds the address, a token, a login or
                  headers.
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
              serviceAccountName:
                description: It is for the types that use a cloud's workload identity.
                type: string
              suspend:
                description: Drop all events.
                type: boolean
              timeout:
                description: How long one request may take.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m))+$
                type: string
              type:
                enum:
                - slack
                - discord
                - msteams
                - rocket
                - generic
                - generic-hmac
                - github
                - gitlab
                - gitea
                - giteapullrequestcomment
                - bitbucketserver
                - bitbucket
                - azuredevops
                - googlechat
                - googlepubsub
                - webex
                - sentry
                - azureeventhub
                - telegram
                - lark
                - matrix
                - opsgenie
                - alertmanager
                - grafana
                - githubdispatch
                - githubpullrequestcomment
                - gitlabmergerequestcomment
                - pagerduty
                - datadog
                - nats
                - zulip
                - otel
                - zoom
                - incident.io
                type: string
              username:
                description: The name to post under.
                maxLength: 2048
                type: string
            required:
            - type
            type: object
            x-kubernetes-validations:
            - message: commitStatusExpr is only for the types that set commit statuses
              rule: '!has(self.commitStatusExpr) || self.type in [''github'', ''gitlab'',
                ''gitea'', ''bitbucketserver'', ''bitbucket'', ''azuredevops'']'
        type: object
    served: true
    storage: true
    subresources: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
  labels:
    app.kubernetes.io/part-of: holdfast
  name: receivers.notification.toolkit.fluxcd.io
spec:
  group: notification.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-notifications
    kind: Receiver
    listKind: ReceiverList
    plural: receivers
    singular: receiver
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A custom resource that holdfast serves.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A webhook that asks for objects to be reconciled.
            properties:
              events:
                description: The sender's events to take. The default is all.
                items:
                  type: string
                type: array
              interval:
                default: 10m
                description: 'It has no effect: a change of the Secret counts at once.'
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              oidcProviders:
                description: They are for the type generic-oidc.
                items:
                  properties:
                    audience:
                      type: string
                    issuerURL:
                      pattern: ^https?://
                      type: string
                    validations:
                      items:
                        properties:
                          expression:
                            type: string
                          message:
                            type: string
                        required:
                        - expression
                        - message
                        type: object
                      minItems: 1
                      type: array
                    variables:
                      items:
                        properties:
                          expression:
                            type: string
                          name:
                            type: string
                        required:
                        - expression
                        - name
                        type: object
                      type: array
                  required:
                  - issuerURL
                  - validations
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - issuerURL
                x-kubernetes-list-type: map
              resourceFilter:
                description: A CEL expression over req and res, which each resource
                  must meet.
                type: string
              resources:
                items:
                  description: One object, or all of a kind in a namespace.
                  properties:
                    apiVersion:
                      type: string
                    filter:
                      description: Like resourceFilter, for this entry alone.
                      type: string
                    kind:
                      enum:
                      - Bucket
                      - GitRepository
                      - Kustomization
                      - HelmRelease
                      - HelmChart
                      - HelmRepository
                      - ImageRepository
                      - ImagePolicy
                      - ImageUpdateAutomation
                      - OCIRepository
                      - ArtifactGenerator
                      - ExternalArtifact
                      type: string
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: The labels that it must have.
                      type: object
                    name:
                      description: A name, or * for all.
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespace:
                      description: The default is this object's own.
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                type: array
              secretRef:
                description: The Secret that holds the token.
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
              suspend:
                description: Refuse every request.
                type: boolean
              type:
                description: Who sends it, and so how it is checked.
                enum:
                - generic
                - generic-hmac
                - generic-oidc
                - github
                - gitlab
                - bitbucket
                - harbor
                - dockerhub
                - quay
                - gcr
                - nexus
                - acr
                - cdevents
                type: string
            required:
            - resources
            - type
            type: object
            x-kubernetes-validations:
            - message: the type generic-oidc needs oidcProviders, and no other takes
                them
              rule: (self.type == 'generic-oidc') == (has(self.oidcProviders) && size(self.oidcProviders)
                > 0)
            - message: every type but generic-oidc needs secretRef, and that takes
                none
              rule: (self.type == 'generic-oidc') != has(self.secretRef)
          status:
            default:
              observedGeneration: -1
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that this condition
                        describes.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              lastHandledReconcileAt:
                type: string
              observedGeneration:
                format: int64
                type: integer
              webhookPath:
                description: The path to send requests to.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
