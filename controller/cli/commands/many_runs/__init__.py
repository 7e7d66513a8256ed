"""Commands that answer across runs."""
