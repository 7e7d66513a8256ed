"""The state in the shape of Argo's `status`."""
