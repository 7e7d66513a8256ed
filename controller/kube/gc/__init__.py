"""Deleting finished Workflows, their pods and their artifacts."""
