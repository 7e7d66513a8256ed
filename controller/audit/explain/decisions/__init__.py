"""Explaining a workflow that Tiphys ran, by following its decisions back to their causes."""
