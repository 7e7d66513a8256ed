"""A workflow's one-off operations: reading a ConfigMap or a cache, creating a PVC."""
