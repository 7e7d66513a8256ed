"""Resource templates, carried out as the workflow's service account and never with the controller's own rights."""
