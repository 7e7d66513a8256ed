"""Finding an Argo controller that serves the same Workflows, so that the two never act together."""
