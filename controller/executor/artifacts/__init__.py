"""Moving artifacts between a disk and where they are kept, for a pod and a local run alike."""
