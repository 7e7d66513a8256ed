# Runs the Workflows of every namespace.
#
# No install holds the CRDs or the Namespace: our CRDs would replace Argo's, and deleting either deletes Workflows.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: argo
resources:
  - manifests.yaml
components:
  - ../image
