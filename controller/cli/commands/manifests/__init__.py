"""Commands that take a manifest."""
