"""Asking registries for the entrypoints of images."""
