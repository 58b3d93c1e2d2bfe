apiVersion: v1
kind: ServiceAccount
metadata:
  name: holdfast
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/part-of: holdfast
---
# Git may hold any kind, RBAC included, and Kubernetes lets an account grant only what it has.
# To confine a Kustomization, give it a spec.serviceAccountName.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast
  labels:
    app.kubernetes.io/part-of: holdfast
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: ["*"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast
  labels:
    app.kubernetes.io/part-of: holdfast
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: holdfast
subjects:
  - kind: ServiceAccount
    name: holdfast
    namespace: {{ .Release.Namespace | quote }}
