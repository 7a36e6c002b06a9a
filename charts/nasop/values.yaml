# The operator's image, built from Dockerfile, which is also the sidecar in a program's pod.
# Empty means nasop:<appVersion>.
image: ""
imagePullPolicy: IfNotPresent
# Names of Secrets, for the operator, the bundled store and trials alike. Each namespace that runs
# trials needs its own copy.
imagePullSecrets: []

# For OpenShift: no pod names a user or group id, so that the platform assigns them.
platformUserIds: false

# Where experiments are run. By default, in the release's namespace alone.
watch:
  namespaces: []
  all: false

crd:
  # Turn off for every release but one. A CRD that something else installed is left alone.
  install: true
  # With the CRD, let the built-in view, edit and admin roles cover experiments.
  userRoles: true

# The store for experiments that name none. Without `url`, the chart runs one: see `bundledStore`.
storage:
  # s3://bucket or s3://bucket/prefix
  url: ""
  # For a store other than AWS.
  endpoint: ""
  region: ""
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, in each experiment's own namespace.
  # Without one, the operator and the trials use their service accounts' identities.
  secretName: ""
  createBucket: false
  # Further endpoints that an experiment may name in spec.storage.endpoint.
  allowedEndpoints: []
  # A store for each tenant: {team-a: {url, endpoint, region, secretName}}
  perNamespace: {}

# Caps on what experiments may use. See docs/sharing.md.
sharing:
  # For all namespaces together: GPUs at once, and GPU hours in a calendar month.
  gpus: null
  gpuHoursPerMonth: null
  # The same for each namespace, and its weight: {gpus: 8, gpuHoursPerMonth: 2000, weight: 1}
  eachNamespace: {}
  # Exceptions to that: {team-a: {weight: 3}}
  perNamespace: {}

webhooks:
  # The hosts that spec.webhook may call: hooks.example.com, "*.example.com" or example.com:8443.
  allowedHosts: []

# SeaweedFS on one volume, for the release's namespace alone. It runs when storage.url is empty.
bundledStore:
  image: chrislusf/seaweedfs:4.18
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, in place of generated keys.
  existingSecret: ""
  size: 20Gi
  # Empty means the cluster's default.
  storageClassName: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  podSecurityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

trial:
  # The image for experiments that name none, built from trial_image/Dockerfile.
  # Empty means nasop-trial:<appVersion>.
  image: ""
  # Empty leaves the choice to Kubernetes.
  imagePullPolicy: ""
  gpuResource: nvidia.com/gpu
  # For a trial that sets none. Left out, the requests are {cpu: 100m, memory: 512Mi}, and there
  # are no limits. 0 means none.
  defaultRequests: {}
  defaultLimits: {}
  # With neither `create` nor `name`, trials run as their namespace's default service account.
  serviceAccount:
    # Creates it in each watched namespace. With watch.all, that is the release's namespace and
    # those in storage.perNamespace; any other needs an account of the same name.
    create: false
    name: ""
    annotations: {}
  # Defaults for every trial pod. An experiment's own podTemplate is merged over them.
  podTemplate: {}

operator:
  # With 2, one stands by, and takes over when the other fails.
  replicas: 1
  serviceAccount:
    annotations: {}
  # Adds the prometheus.io/* annotations to the pod.
  scrapeAnnotations: true
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  env: []
  podAnnotations: {}
  podLabels: {}
  podSecurityContext: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

monitoring:
  # These two need the Prometheus Operator. kube-prometheus-stack picks up only those that carry
  # its own release's name, as in `labels: {release: kube-prometheus-stack}`.
  serviceMonitor:
    enabled: false
    interval: 15s
    labels: {}
  alerts:
    enabled: false
    labels: {}
  # ConfigMaps for Grafana's sidecar. Turn on for one release alone.
  dashboards:
    enabled: false
    # Empty means the release's.
    namespace: ""
    labels: {grafana_dashboard: "1"}
    annotations: {}
