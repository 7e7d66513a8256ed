"""A Workflow's `status`: reading it, compressing it and writing it."""
