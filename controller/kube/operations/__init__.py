"""The small requests of a workflow: reading a ConfigMap or a cache, creating a PVC."""
