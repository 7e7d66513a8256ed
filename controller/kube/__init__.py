"""The runtime that runs steps as Kubernetes pods."""
