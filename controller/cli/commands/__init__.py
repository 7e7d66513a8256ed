"""One module for each command of `tiphys`."""
