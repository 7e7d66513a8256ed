# Runs the Workflows of every namespace on three replicas, with the log in PostgreSQL. See docs/how-to/run-replicas.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: argo
resources:
  - ../cluster-wide
components:
  - ../postgresql
