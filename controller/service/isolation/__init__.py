"""Keeping one workflow's faults and memory from harming the others."""
