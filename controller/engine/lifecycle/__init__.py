"""A workflow's start, edits and end, its hooks, and the way from a call to a running node."""
