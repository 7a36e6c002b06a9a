{{- if not .Values.storage.url }}
{{- $name := printf "%s-store" (include "nasop.name" .) }}
{{- $values := .Values.bundledStore }}
{{- include "nasop.checkStorageClass" . }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "nasop.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $values.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $values.size }}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "nasop.labels" . | nindent 4 }}
    app.kubernetes.io/component: store
spec:
  selector:
    {{- include "nasop.selector" . | nindent 4 }}
    app.kubernetes.io/component: store
  ports:
    - {name: s3, port: 8333, targetPort: s3}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "nasop.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "nasop.selector" . | nindent 6 }}
      app.kubernetes.io/component: store
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {}}]
      ports: [{port: 8333}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "nasop.labels" . | nindent 4 }}
    app.kubernetes.io/component: store
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "nasop.selector" . | nindent 6 }}
      app.kubernetes.io/component: store
  template:
    metadata:
      labels:
        {{- include "nasop.selector" . | nindent 8 }}
        app.kubernetes.io/component: store
    spec:
      automountServiceAccountToken: false
      {{- include "nasop.podSettings" (list . $values) | nindent 6 }}
      containers:
        - name: store
          image: {{ quote $values.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command:
            - /usr/bin/weed
            - server
            - -dir=/data
            # The master, the volume server and the filer ask for no keys, so they stay on loopback.
            - -ip=127.0.0.1
            - -master.telemetry=false
            - -master.volumeSizeLimitMB=256
            - -volume.max=0
            - -volume.preStopSeconds=0
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -s3.port.iceberg=0
          env:
            {{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef: {name: {{ include "nasop.storeSecret" $ | quote }}, key: {{ . }}}
            {{- end }}
            # Take disk space one volume at a time, not seven.
            - {name: WEED_MASTER_VOLUME_GROWTH_COPY_1, value: "1"}
            # The S3 gateway's control port cannot be closed or bound apart from S3. These make it
            # demand a client certificate, which nobody has.
            - {name: WEED_GRPC_CA, value: /etc/control-port/ca.crt}
            - {name: WEED_GRPC_S3_CERT, value: /etc/control-port/tls.crt}
            - {name: WEED_GRPC_S3_KEY, value: /etc/control-port/tls.key}
          ports:
            - {name: s3, containerPort: 8333}
          startupProbe:
            httpGet: {path: /healthz, port: s3}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 600
          livenessProbe:
            httpGet: {path: /healthz, port: s3}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml $values.resources | nindent 12 }}
          securityContext: {{- include "nasop.containerSecurityContext" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: control-port, mountPath: /etc/control-port, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: {{ $name }}}}
        - {name: control-port, secret: {secretName: {{ $name }}-tls}}
        - {name: tmp, emptyDir: {}}
{{- end }}
