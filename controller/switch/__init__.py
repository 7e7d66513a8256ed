"""Switching an installation from Argo to Tiphys, and back."""
