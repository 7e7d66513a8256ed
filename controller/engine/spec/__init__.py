"""Parsing and indexing a spec for the rules. Nothing here reads the state."""
