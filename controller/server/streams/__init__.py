"""What the routes of the command line do with whole streams."""
