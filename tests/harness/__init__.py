"""A real Kubernetes for tests, and the programs that drive a controller on it. See README.md."""
