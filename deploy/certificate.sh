#!/usr/bin/env bash
# Gives the server of a Kustomize install the certificate that the Helm chart would. A Secret that exists stays as it is.
set -euo pipefail

namespace=${1:-} name=${2:-tiphys}
valid=true
for word in "$namespace" "$name" "${@:3}"; do [[ $word =~ ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$ ]] || valid=false; done
if ! $valid; then
  echo "usage: $0 NAMESPACE [tiphys|tiphys-recorder [HOST...]]" >&2
  exit 2
fi
secret=$name-server-tls service=$name-server.$namespace.svc

found=$(kubectl get secret "$secret" --namespace "$namespace" --ignore-not-found --output name)
if [[ $found ]]; then
  echo "$found unchanged"
  (($# > 2)) || exit 0
  echo "To make one for other hosts, delete it first." >&2
  exit 1
fi

names=
for host in localhost 127.0.0.1 "$service" "$service.cluster.local" "${@:3}"; do
  [[ $host =~ ^[0-9.]+$ ]] && names+=,IP:$host || names+=,DNS:$host
done

# The authority's key goes with this folder, so it can sign nothing else.
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cat >"$folder/openssl.cnf" <<CONFIG
[req]
distinguished_name = subject
[subject]
[authority]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[server]
basicConstraints = critical, CA:FALSE
keyUsage = critical, digitalSignature, keyEncipherment
extendedKeyUsage = serverAuth
authorityKeyIdentifier = keyid
subjectAltName = ${names#,}
CONFIG
(
  cd "$folder"
  request=(openssl req -config openssl.cnf -newkey rsa:2048 -nodes -sha256)
  "${request[@]}" -x509 -extensions authority -days 3650 -subj /CN=tiphys-server-ca -keyout ca.key -out ca.crt &&
    "${request[@]}" -subj /CN=tiphys-server -keyout tls.key -out tls.csr &&
    openssl x509 -req -sha256 -in tls.csr -CA ca.crt -CAkey ca.key -CAcreateserial -days 3650 \
      -extfile openssl.cnf -extensions server -out tls.crt
) 2>"$folder/output" || {
  cat "$folder/output" >&2
  exit 1
}

kubectl create secret generic "$secret" --namespace "$namespace" --type kubernetes.io/tls \
  --from-file "$folder/ca.crt" --from-file "$folder/tls.crt" --from-file "$folder/tls.key"
kubectl label secret "$secret" --namespace "$namespace" \
  "app.kubernetes.io/name=$name" app.kubernetes.io/component=server >/dev/null
