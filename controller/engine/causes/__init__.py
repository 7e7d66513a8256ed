"""Naming the cause of a failure, from a workflow's state alone. It works for recorded runs too."""
