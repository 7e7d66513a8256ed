"""Carrying out the decisions that the log holds."""
