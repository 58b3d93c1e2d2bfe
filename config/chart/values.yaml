# No image is published: build one, and name it here. The default is holdfast:APP_VERSION.
image: ""
# One replica leads, and the others stand by.
replicas: 1
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 1536Mi
# More flags for holdfast run, such as --concurrency=16.
flags: []
