apiVersion: apps/v1
kind: Deployment
metadata:
  name: holdfast
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/part-of: holdfast
spec:
  replicas: {{ .Values.replicas }}
  # The old Pod leads until a new one is ready, so a revert can fix a broken upgrade.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: holdfast
  template:
    metadata:
      labels:
        app.kubernetes.io/name: holdfast
        app.kubernetes.io/part-of: holdfast
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      serviceAccountName: holdfast
      priorityClassName: system-cluster-critical
      nodeSelector:
        kubernetes.io/os: linux
      # A Plan that drains the only node evicts holdfast, which must return to uncordon it.
      tolerations:
        - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: holdfast
          image: {{ .Values.image | default (print "holdfast:" .Chart.AppVersion) | quote }}
          args: [run, --listen, "0.0.0.0:8080", --cache-dir, /cache{{ range .Values.flags }}, {{ quote . }}{{ end }}{{ if and .Values.multiTenant (not (has "--multi-tenant" .Values.flags)) }}, --multi-tenant{{ end }}]
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - name: http
              containerPort: 8080
              protocol: TCP
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: cache
              mountPath: /cache
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: cache
          emptyDir: {}
        - name: tmp
          emptyDir: {}
