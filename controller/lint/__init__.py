"""Validating a workflow before it runs, for admission and for `tiphys lint`."""
