apiVersion: v1
kind: Namespace
metadata:
  name: web-${site}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: web-${site}
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: registry.example.com/web:1.0
