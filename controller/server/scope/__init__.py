"""The log as one caller may see it."""
