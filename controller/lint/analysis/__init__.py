"""What the checks need to know of a spec."""
