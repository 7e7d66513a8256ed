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

# On PostgreSQL, the server needs a role of its own.
components= serves=true
if [[ $install == replicas ]]; then
  found=$(kubectl get secret tiphys-log-reader --namespace "$namespace" --ignore-not-found --output name)
  [[ $found ]] && components=deploy/server-on-postgresql, || serves=false
fi
[[ $(kubectl api-versions) != *security.openshift.io/* ]] || components+=deploy/openshift

overlay=$(mktemp -d)
trap 'rm -r "$overlay"' EXIT
cp -R "$deploy" "$overlay/deploy"
cat >"$overlay/kustomization.yaml" <<YAML
namespace: "$namespace"
resources: [deploy/$install]
components: [${components%,}]
images: [{name: tiphys, newName: "$name", $field: "${version:1}"}]
YAML

for crd in "$deploy"/crds/*s.yaml; do
  found=$(kubectl get --filename "$crd" --ignore-not-found --output name)
  [[ $found ]] || kubectl create --filename "$crd"
done
found=$(kubectl get namespace "$namespace" --ignore-not-found --output name)
[[ $found ]] || kubectl create namespace "$namespace"
[[ $install == record-only ]] && deployment=tiphys-recorder || deployment=tiphys
if ! $serves; then
  echo "The web app is left out, since there is no Secret tiphys-log-reader. See docs/how-to/serve-the-log.md." >&2
elif ! "$deploy/certificate.sh" "$namespace" "$deployment"; then
  echo "The web app will wait for a certificate. Run: $deploy/certificate.sh $namespace $deployment" >&2
fi
kubectl apply --kustomize "$overlay"
