"""Starting processes, and making sure that none outlives the run."""
