"""Tiphys runs Argo Workflows through an append-only log."""
