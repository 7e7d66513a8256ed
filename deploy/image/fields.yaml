images:
  - kind: Deployment
    path: spec/template/metadata/annotations/tiphys.dev\/executor-image
