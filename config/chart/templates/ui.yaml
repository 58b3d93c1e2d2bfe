{{- if .Values.ui.enabled }}
# No role is bound to it: the page uses the token of each request.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: holdfast-ui
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: v1
kind: Service
metadata:
  name: holdfast-ui
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector:
    app.kubernetes.io/name: holdfast-ui
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: holdfast-ui
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: holdfast-ui
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: holdfast-ui
  template:
    metadata:
      labels:
        app.kubernetes.io/name: holdfast-ui
    spec:
      serviceAccountName: holdfast-ui
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: ui
          image: {{ .Values.image | default (print "holdfast:" .Chart.AppVersion) | quote }}
          args: [ui, --forward-token, --listen, "0.0.0.0:8080"{{ range .Values.ui.hosts }}, --host, {{ quote . }}{{ end }}{{ range list "--no-remote-bases" "--enable-helm" }}{{ if or (has . $.Values.flags) (has (print . "=true") $.Values.flags) }}, {{ . }}{{ end }}{{ end }}{{ if or .Values.multiTenant (has "--multi-tenant" .Values.flags) }}, --multi-tenant{{ end }}]
          ports:
            - {name: http, containerPort: 8080, protocol: TCP}
          readinessProbe:
            tcpSocket:
              port: http
          resources: {{ toJson .Values.ui.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
{{- end }}
