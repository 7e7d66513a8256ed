"""A switch from a real Argo to Tiphys and back, under running workflows. See tests/harness/README.md."""
