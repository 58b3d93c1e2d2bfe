# The chart of a release names its image here. Left empty, it is holdfast:APP_VERSION.
image: ""
# One replica leads, and the others stand by.
replicas: 1
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 1536Mi
# The lockdown for tenants who do not trust each other: see SECURITY.md.
multiTenant: false
# More flags for holdfast run, such as --concurrency=16.
flags: []
# The web page, as the Service holdfast-ui. Put a proxy in front that logs people in and passes on their tokens.
ui:
  enabled: false
  # The names that browsers use for it, such as holdfast.example.com.
  hosts: []
  resources:
    requests:
      cpu: 10m
      memory: 32Mi
    limits:
      memory: 1Gi
