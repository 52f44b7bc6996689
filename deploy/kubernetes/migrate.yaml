apiVersion: batch/v1
kind: Job
metadata:
  name: icepatrol-migrate
spec:
  backoffLimit: 4
  # A Job cannot be edited, so it removes itself and the next release can create it again.
  ttlSecondsAfterFinished: 300
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: migrate
          image: icepatrol
          args: ["migrate"]
          env:
            - name: ICEPATROL_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: icepatrol, key: owner-url}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
