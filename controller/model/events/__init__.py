"""The events that the log stores, and their encoding."""
