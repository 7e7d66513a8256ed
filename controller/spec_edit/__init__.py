"""Applying an edit to the spec of a past run, for `tiphys what-if` and for the app."""
