"""Running a workflow in virtual time, over what a log recorded and what its user assumes."""
