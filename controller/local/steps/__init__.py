"""Running one step as local processes."""
