"""The controller's process: what it has once, how that is wired together, and its HTTP endpoints."""
