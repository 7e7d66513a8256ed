"""Numbered SQL, one folder for each database."""
