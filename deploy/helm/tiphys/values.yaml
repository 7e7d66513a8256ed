# `tiphys preflight` prints the values that reproduce an installation of Argo.

# The controller's image. Workflows' pods use it too, for their `init` and `wait` containers.
image:
  repository: tiphys
  tag: ""  # The chart's version by default.
  digest: ""  # Takes the place of the tag.
  pullPolicy: ""
imagePullSecrets: []  # Each is {name: ...}.

# Add those of Argo's CRDs that the cluster lacks. Turn it off if you apply the output of `helm template`, which cannot tell.
installCRDs: true

# Only record what Argo's controller does, with no right to change anything.
recordOnly: false

# Hand the running Workflows back to Argo's controller, instead of running them.
handBack: false

# Watch one namespace, with no rights outside it and the release's. It is the release's unless you name another.
singleNamespace: false
managedNamespace: ""
clusterTemplates: false  # With singleNamespace, let it read ClusterWorkflowTemplates all the same.

# The ConfigMap with Argo's settings. One that is named must exist. The chart creates it only if you give `data`.
configMap:
  name: ""
  data: {}

# The Secrets that the ConfigMap's `persistence` and `synchronization` name. The controller may read no others.
databaseSecrets: []

log:
  maxSize: 8Gi  # Change it along with the volume.
  size: 10Gi
  storageClass: ""
  # A Secret with a PostgreSQL URL under `url`. The log is then kept there, with no volume, and `replicas` applies.
  postgresqlSecret: ""
replicas: 3

# OpenShift chooses each pod's fsGroup itself. With `auto`, the chart asks the cluster whether it is OpenShift.
openShift: auto

# A ServiceMonitor and a PrometheusRule, for the Prometheus Operator.
monitoring:
  enabled: false
  labels: {}
  scheme: https  # With `metricsConfig: {secure: false}`, make it http.
metricsPort: 9090  # With `metricsConfig.port`, make it the same.

extraArgs: []
extraEnv: []  # OTEL_EXPORTER_OTLP_ENDPOINT here turns on traces.
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []
extraContainers: []
extraInitContainers: []

resources:
  requests: {cpu: 100m, memory: 192Mi}
  limits: {memory: 4Gi}
serviceAccountAnnotations: {}
podAnnotations: {}
podLabels: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
priorityClassName: ""
