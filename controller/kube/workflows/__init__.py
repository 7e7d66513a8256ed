"""Watching Workflows for edits and deletions, publishing their status, and sending their Kubernetes Events."""
