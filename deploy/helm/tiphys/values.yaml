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

# `tiphys serve`: the web app, and the API for the command line. See docs/how-to/serve-the-log.md.
# With SQLite it is a container in the controller's pod, and with PostgreSQL a Deployment of its own.
server:
  # With `auto`, it is left out if it would share the controller's cloud identity, or has no `postgresqlSecret` and needs one.
  enabled: auto
  url: ""  # Where people reach it, such as https://tiphys.example.com. It goes in links, the certificate and the Ingress.
  port: 8443
  tls:
    enabled: true  # Turn it off only behind a mesh or proxy that encrypts for it, since tokens are sent to it.
    secretName: ""  # A kubernetes.io/tls Secret, such as cert-manager's. By default the chart makes one.
  service:
    type: ClusterIP
    annotations: {}
  ingress:
    enabled: false
    className: ""
    annotations: {}
    tlsSecret: ""  # The certificate that the Ingress shows. By default it is the server's.
  # A Secret with the PostgreSQL URL of a role that can only read the log, under `url`.
  postgresqlSecret: ""
  replicas: 1  # Only with PostgreSQL.
  # Its request for CPU is below the controller's, so that the controller comes first on a busy node.
  resources:
    requests: {cpu: 25m, memory: 256Mi}
    limits: {cpu: "1", memory: 2560Mi}  # Each of its two worker processes limits itself to 1 GiB.
  # It gets none of the controller's `extra` values, which may hold credentials.
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  podAnnotations: {}  # Only with PostgreSQL.
  podLabels: {}  # Only with PostgreSQL.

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
