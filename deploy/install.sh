#!/usr/bin/env bash
# Installs or upgrades Tiphys in kubectl's current cluster. It leaves any CRD or namespace that exists as it is.
set -euo pipefail

deploy=$(cd "$(dirname "$0")" && pwd)
image=${1:-} install=${2:-cluster-wide} namespace=${3:-argo}
if (($# > 3)) || ! [[ $install =~ ^(cluster-wide|single-namespace|replicas|record-only)$ && $namespace =~ ^[a-z0-9-]+$ &&
  $image =~ ^([[:alnum:]][[:alnum:]._:/-]*)(:[[:alnum:]._-]+|@sha256:[0-9a-f]{64})$ ]]; then
  echo "usage: $0 IMAGE:TAG [cluster-wide|single-namespace|replicas|record-only [NAMESPACE]]" >&2
  exit 2
fi
name=${BASH_REMATCH[1]} version=${BASH_REMATCH[2]}
[[ $version == @* ]] && field=digest || field=newTag

[[ $(kubectl api-versions) == *security.openshift.io/* ]] && components=deploy/openshift || components=

overlay=$(mktemp -d)
trap 'rm -r "$overlay"' EXIT
cp -R "$deploy" "$overlay/deploy"
cat >"$overlay/kustomization.yaml" <<YAML
namespace: "$namespace"
resources: [deploy/$install]
components: [$components]
images: [{name: tiphys, newName: "$name", $field: "${version:1}"}]
YAML

for crd in "$deploy"/crds/*s.yaml; do
  found=$(kubectl get --filename "$crd" --ignore-not-found --output name)
  [[ $found ]] || kubectl create --filename "$crd"
done
found=$(kubectl get namespace "$namespace" --ignore-not-found --output name)
[[ $found ]] || kubectl create namespace "$namespace"
kubectl apply --kustomize "$overlay"
