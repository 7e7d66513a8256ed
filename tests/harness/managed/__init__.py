"""What a managed, shared cluster puts in a workflow's way."""
