# docs/kubernetes.md explains these values, and values.schema.json checks them.

image:
  # Where you pushed the image that deploy/Dockerfile builds.
  repository: icepatrol
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The database's URLs and the dashboard's secrets. Give either `existing` or the values.
secrets:
  # A Secret of yours, with the keys named below.
  existing: ""
  # owner-url: the login that owns the database. The migration hook uses it.
  ownerUrl: ""
  # worker-url: a login in icepatrol_worker. If the chart writes the Secret, it defaults to ownerUrl.
  workerUrl: ""
  # dashboard-url: a login in icepatrol_admin. If the chart writes the Secret, it defaults to ownerUrl.
  dashboardUrl: ""
  # notify-url, optional: a direct URL for workers to LISTEN on if worker-url is a pooler's, or "off".
  notifyUrl: ""
  # dashboard-token: 16 or more characters. Optional with dashboard.oidc.
  dashboardToken: ""
  # oidc-client-secret, optional.
  oidcClientSecret: ""

config:
  # The text of a configuration file, applied at each install and upgrade: --set-file config.file=icepatrol.toml
  file: ""
  # Remove the catalogs, settings and grants that the file lacks. A removed catalog's history is lost.
  prune: false

# The hook that migrates the database and applies the configuration file.
migration:
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  podLabels: {}
  podAnnotations: {}

workers:
  # These scan and plan, and need only read access to the lakehouse.
  scan:
    enabled: true
    # Ignored with autoscaling.
    replicas: 2
    concurrency: 128
    # What a worker's jobs share before they spill to disk. Give the pod twice this.
    memoryLimit: 512Mi
    spillLimit: 20Gi
    resources:
      requests: {cpu: 500m, memory: 1Gi}
      limits: {memory: 1Gi}
    # A Secret of yours with the catalogs' secrets. An option names one of its keys as file:KEY.
    catalogSecret: ""
    serviceAccount:
      # An account of yours. If empty, the chart creates one with these annotations, which can name a cloud role.
      existing: ""
      annotations: {}
    # Needs KEDA.
    autoscaling:
      enabled: false
      minReplicas: 1
      maxReplicas: 10
      jobsPerReplica: 200
    env: []
    volumes: []
    volumeMounts: []
    podLabels: {}
    podAnnotations: {}
  # These also change tables, and need write access.
  apply:
    enabled: false
    replicas: 1
    concurrency: 8
    memoryLimit: 2Gi
    spillLimit: 50Gi
    resources:
      requests: {cpu: "1", memory: 4Gi}
      limits: {memory: 4Gi}
    # The same keys as the scanning workers' Secret, with credentials that may write. It defaults to theirs.
    catalogSecret: ""
    serviceAccount:
      existing: ""
      annotations: {}
    autoscaling:
      enabled: false
      minReplicas: 1
      maxReplicas: 4
      jobsPerReplica: 8
    env: []
    volumes: []
    volumeMounts: []
    podLabels: {}
    podAnnotations: {}

dashboard:
  enabled: true
  replicas: 1
  # The address that people open, such as https://icepatrol.example.com. The Ingress and sign-in need it.
  url: ""
  # Other host names that it is reached by. Its Service's names always work.
  allowHosts: []
  # Personal sign-in.
  oidc:
    issuer: ""
    clientId: ""
    scopes: ""
    groupsClaim: ""
  service:
    type: ClusterIP
    port: 80
    annotations: {}
  ingress:
    enabled: false
    className: ""
    annotations: {}
    # The Secret with the certificate for the host of `url`.
    tlsSecret: ""
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  # It reads a catalog to check it before adding it. This defaults to the scanning workers' Secret.
  catalogSecret: ""
  serviceAccount:
    existing: ""
    annotations: {}
  env: []
  volumes: []
  volumeMounts: []
  podLabels: {}
  podAnnotations: {}

# These need the Prometheus Operator. The labels are those by which your Prometheus selects each kind.
metrics:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}

# For every pod, the hook's too: a private certificate authority, for example.
env: []
volumes: []
volumeMounts: []
nodeSelector: {}
tolerations: []
affinity: {}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
