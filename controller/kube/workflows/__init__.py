"""Watching running Workflows, and writing their status."""
