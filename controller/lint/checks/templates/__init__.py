"""The checks of single templates."""
