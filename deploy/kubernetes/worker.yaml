# Bind this account to a cloud role that can read the lakehouse.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: icepatrol
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: icepatrol-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: icepatrol-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: icepatrol-worker}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      serviceAccountName: icepatrol
      terminationGracePeriodSeconds: 60
      # Service links would add ICEPATROL_* variables of their own.
      enableServiceLinks: false
      containers:
        - name: worker
          image: icepatrol
          args: ["worker", "--listen", ":9464"]
          env:
            - name: ICEPATROL_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: icepatrol, key: worker-url}
            - {name: ICEPATROL_MEMORY_LIMIT, value: 512Mi}
            - {name: ICEPATROL_SECRETS_DIR, value: /secrets}
          ports:
            - {name: http, containerPort: 9464}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: spill, mountPath: /tmp}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: spill
          emptyDir: {sizeLimit: 20Gi}
        - name: secrets
          secret: {secretName: icepatrol-catalogs, optional: true}
