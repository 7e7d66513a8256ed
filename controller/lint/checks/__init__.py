"""The checks of a workflow as a whole."""
