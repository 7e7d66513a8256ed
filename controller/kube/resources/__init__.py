"""Resource templates, carried out as the workflow's service account and never as the controller."""
