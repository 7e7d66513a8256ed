#!/usr/bin/env bash
# Writes Kustomize's manifests from the Helm chart, and the chart's alerts from grafana/. A test keeps them current.
set -euo pipefail
cd "$(dirname "$0")"

# The namespace is left to Kustomize, or a patch that names none would match nothing.
# The server's Secret is named, so that the chart writes no key into the repository. certificate.sh makes it.
render() {
  {
    echo "# Written by \`make manifests\` from the Helm chart. Change the chart instead."
    helm template tiphys helm/tiphys --namespace argo --set installCRDs=false,server.tls.secretName=tiphys-server-tls "${@:2}" |
      sed '/^# Source: /d; /^$/d; /^  namespace: "argo"$/d; s/, namespace: "argo"//'
  } >"$1"
}

cp ../grafana/alerts.yaml helm/tiphys/files/
cp helm/tiphys/files/crds/*.yaml crds/
render cluster-wide/manifests.yaml
render single-namespace/manifests.yaml --set singleNamespace=true
render record-only/manifests.yaml --set recordOnly=true,server.tls.secretName=tiphys-recorder-server-tls
render monitoring/manifests.yaml --set monitoring.enabled=true --show-only templates/monitoring.yaml
render postgresql/budget.yaml --set log.postgresqlSecret=tiphys-log --show-only templates/budget.yaml
render server-on-postgresql/manifests.yaml --set log.postgresqlSecret=tiphys-log,server.postgresqlSecret=tiphys-log-reader \
  --show-only templates/server/deployment.yaml --show-only templates/server/service.yaml
