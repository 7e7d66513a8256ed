# An overlay's `images` then changes the executor's image along with the controller's.
images:
  - kind: Deployment
    path: spec/template/metadata/annotations/tiphys.dev\/executor-image
