"""Answers from the log alone."""
