# What the installs share. It has no rights, so it is not one itself.
#
# No install holds the CRDs or the Namespace: our CRDs would replace Argo's, and deleting either deletes Workflows.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - account.yaml
  - volume.yaml
  - deployment.yaml
images:
  - {name: tiphys, newTag: 0.1.0}  # A test keeps it equal to controller/version.py.
configurations:
  - image-fields.yaml
