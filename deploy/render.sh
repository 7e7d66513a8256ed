#!/usr/bin/env bash
# Writes Kustomize's manifests from the Helm chart, and the chart's alerts from grafana/. A test keeps them current.
set -euo pipefail
cd "$(dirname "$0")"

# The namespace is left to Kustomize, or a patch that names none would match nothing.
render() {
  {
    echo "# Written by \`make manifests\` from the Helm chart. Change the chart instead."
    helm template tiphys helm/tiphys --namespace argo --set installCRDs=false "${@:2}" |
      sed '/^# Source: /d; /^$/d; /^  namespace: "argo"$/d; s/, namespace: "argo"//'
  } >"$1"
}

cp ../grafana/alerts.yaml helm/tiphys/files/
cp helm/tiphys/files/crds/*.yaml crds/
render cluster-wide/manifests.yaml
render single-namespace/manifests.yaml --set singleNamespace=true
render record-only/manifests.yaml --set recordOnly=true
render monitoring/manifests.yaml --set monitoring.enabled=true --show-only templates/monitoring.yaml
render postgresql/budget.yaml --set log.postgresqlSecret=tiphys-log --show-only templates/budget.yaml
