"""The controller's flags, and its ConfigMap."""
